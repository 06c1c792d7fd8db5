#include <set>

#include "core/fail.h"
#include "lockstep/fields.h"
#include "runtime/compiled_step.h"

// The variables of a step, and how another process finds them again.
namespace lockstep {
namespace {

constexpr std::array kFeedRoles = {&Element::x, &Element::y, &Element::sample_weight};

class VariableSet {
 public:
  /// Returns whether any was new.
  bool add(const std::vector<Variable>& variables) {
    const size_t before = in_order.size();
    for (const Variable& variable : variables) {
      if (seen_.insert(&state_of(variable)).second) in_order.push_back(variable);
    }
    return in_order.size() > before;
  }

  std::vector<Variable> in_order;

 private:
  std::set<const Variable::State*> seen_;
};

/// A list of [role, name, dtype, shape].
Config signature_of(const CompiledStep::Variant& variant) {
  Config feeds = Config::list();
  auto type = variant.feed_types.begin();
  for (int role = 0; role < count_of(kFeedRoles); ++role) {
    const Arrays& arrays = variant.signature.*kFeedRoles[role];
    for (size_t i = 0; i < arrays.size(); ++i, ++type) {
      feeds.push_back(Config::list({role, arrays.names().empty() ? Config() : arrays.names()[i],
                                    to_string(type->dtype), detail::encode(type->shape)}));
    }
  }
  return feeds;
}

}  // namespace

std::vector<Variable> CompiledStep::changed_variables() const {
  VariableSet changed;
  for (const Variant& variant : variants_) {
    for (const int index : variant.traced.program.updated)
      changed.add({variant.traced.variables[index]});
  }
  return changed.in_order;
}

Config CompiledStep::signatures() const {
  Config all = Config::list();
  VariableSet found;
  for (const Variant& variant : variants_) {
    if (found.add(variant.traced.variables)) all.push_back(signature_of(variant));
  }
  return all;
}

std::vector<Variable> CompiledStep::variables_for(const Config& signatures) {
  VariableSet found;
  for (const Config& feeds : signatures.items()) {
    Element structure;
    std::vector<Type> types;
    int64_t last_role = 0;
    for (const Config& feed : feeds.items()) {
      const int64_t role = feed.at(0).integer();
      require(role >= last_role && role < count_of(kFeedRoles), "{} is not a part of a batch",
              feed);
      Arrays& arrays = structure.*kFeedRoles[last_role = role];
      feed.at(1).is_null() ? arrays.add(Array()) : arrays.add(feed.at(1).text(), Array());
      types.push_back({parse_dtype(feed.at(2).text()), detail::decode<Shape>(feed.at(3))});
    }
    found.add(find_or_trace(structure, types).traced.variables);
  }
  return found.in_order;
}

}  // namespace lockstep
