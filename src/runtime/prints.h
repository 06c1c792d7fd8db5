#pragma once

#include "graph/trace.h"

namespace lockstep {

/// The calls of `print` in one step. Each keeps its values in cells, so it works inside any body.
class Prints {
 public:
  /// `settle` is for the cells.
  void add(const std::string& label, const Tensor& value, const std::function<void()>& settle);

  /// Ends a step: the labels, and the tensors that `write_prints` needs the values of.
  std::pair<std::vector<std::string>, TensorList> take();

 private:
  struct Site;

  std::vector<std::shared_ptr<Site>> reached_;
  /// Counts the prints, to keep their order.
  Tensor clock_;
};

void write_prints(const std::vector<std::string>& labels, const std::vector<Array>& values);

}  // namespace lockstep
