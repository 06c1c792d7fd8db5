#pragma once

#include <utility>

namespace lockstep {

/// The library's way into its public classes, each of which names this as its friend. The members
/// are templates, so that this room need not know those classes.
struct Internals {
  template <class T, class... Arguments>
  static T make(Arguments&&... arguments) {
    return T(std::forward<Arguments>(arguments)...);
  }
  static decltype(auto) state(const auto& owner) { return owner.state(); }
  static const auto& source(const auto& dataset) { return *dataset.source_; }
  static const auto* call(const auto& symbol) { return symbol.call_.get(); }
  static int output_index(const auto& symbol) { return symbol.index_; }
  static auto& compiled(const auto& step) { return *step.compiled_; }
  static void keep_variables(auto& checkpoint, const auto& name, const auto& variables) {
    checkpoint.keep_variables(name, variables);
  }
  static void keep_step(auto& checkpoint, const auto& name, auto& step) {
    checkpoint.keep_step(name, step);
  }
};

/// Of a variable, a strategy, a layer's definition or a model.
decltype(auto) state_of(const auto& owner) { return Internals::state(owner); }

}  // namespace lockstep
