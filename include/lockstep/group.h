#pragma once

#include <initializer_list>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "lockstep/array.h"

namespace lockstep {

namespace detail {
[[noreturn]] void throw_not_single(std::size_t size);
[[noreturn]] void throw_no_index(std::size_t index, std::size_t size);
std::size_t index_of_name(const std::vector<std::string>& names, std::string_view name);
}  // namespace detail

/// The inputs or outputs of a model: none, one, a list, or a list with names. A group of one
/// converts to and from its member, so models with one input never mention groups.
template <class T>
class Group {
 public:
  Group() = default;
  Group(T item) { items_.push_back(std::move(item)); }
  Group(std::initializer_list<T> items) : items_(items) {}
  Group(std::vector<T> items) : items_(std::move(items)) {}

  static Group named(const std::vector<std::pair<std::string, T>>& items) {
    Group group;
    for (const auto& [name, item] : items) group.add(name, item);
    return group;
  }

  void add(T item) { items_.push_back(std::move(item)); }
  void add(std::string name, T item) {
    names_.resize(items_.size());
    names_.push_back(std::move(name));
    add(std::move(item));
  }

  bool empty() const { return items_.empty(); }
  std::size_t size() const { return items_.size(); }
  auto begin() const { return items_.begin(); }
  auto end() const { return items_.end(); }
  const std::vector<T>& items() const { return items_; }
  /// Empty if the members have no names.
  const std::vector<std::string>& names() const { return names_; }

  const T& operator[](std::size_t index) const {
    if (index >= size()) detail::throw_no_index(index, size());
    return items_[index];
  }
  const T& at(std::string_view name) const { return items_[detail::index_of_name(names_, name)]; }

  /// The one member. Throws if there are more or none.
  const T& single() const {
    if (size() != 1) detail::throw_not_single(size());
    return items_.front();
  }
  operator const T&() const { return single(); }
  const Shape& shape() const { return single().shape(); }

  /// The results of `function` on each member, under the same names.
  template <class Function>
  auto map(const Function& function) const {
    Group<std::decay_t<decltype(function(items_.front()))>> mapped;
    mapped.items_.reserve(size());
    for (const T& item : items_) mapped.items_.push_back(function(item));
    mapped.names_ = names_;
    return mapped;
  }

 private:
  template <class>
  friend class Group;

  std::vector<T> items_;
  std::vector<std::string> names_;
};

using Arrays = Group<Array>;

/// Inputs with their targets and weights. The last two may be empty.
template <class T>
struct Labelled {
  Group<T> x{};
  Group<T> y{};
  Group<T> sample_weight{};

  template <class Function>
  auto map(const Function& function) const {
    using Result = std::decay_t<decltype(function(x[0]))>;
    return Labelled<Result>{x.map(function), y.map(function), sample_weight.map(function)};
  }
  /// Visits the members of x, y and sample_weight, in that order.
  template <class Function>
  void for_each(const Function& function) const {
    for (const Group<T>* group : {&x, &y, &sample_weight}) {
      for (const T& item : *group) function(item);
    }
  }
};

/// What a dataset yields: one example or, after `batch`, many.
using Element = Labelled<Array>;

}  // namespace lockstep
