#pragma once

#include "support/testing.h"

namespace lockstep {

/// A seeded model with dropout, compiled with Adam, for rows of 3 features and one target.
Model small_model(CompileOptions options = {});
/// `rows` rows for it, in batches of 2.
Dataset small_batches(int64_t rows);

/// A model whose prediction is its input of one feature, times a weight that starts as 1.
Model identity_model(const CompileOptions& options);

/// Hides how long a dataset is.
Dataset of_unknown_length(const Dataset& data);

/// Notes each hook that it sees, and lets a test act in them.
class Recorder : public Callback {
 public:
  std::vector<std::string> events;
  std::function<void(const std::string& event)> action;

  void on_train_begin() override { note("train"); }
  void on_train_end(const Logs& /*logs*/) override { note("/train"); }
  void on_epoch_begin(int epoch) override { note(text("epoch {}", epoch)); }
  void on_epoch_end(int epoch, Logs& /*logs*/) override { note(text("/epoch {}", epoch)); }
  void on_test_begin() override { note("test"); }
  void on_test_end(const Logs& /*logs*/) override { note("/test"); }
  void on_predict_begin() override { note("predict"); }
  void on_predict_end() override { note("/predict"); }
  void on_train_batch_begin(const Steps& s) override {
    note(text("steps {}+{}", s.first, s.count));
  }
  void on_train_batch_end(const Steps& s, const Logs& /*logs*/) override {
    note(text("/steps {}", s.total));
  }
  void on_test_batch_begin(const Steps& s) override {
    note(text("test steps {}+{}", s.first, s.count));
  }
  void on_predict_batch_end(const Steps& s, const Logs& /*logs*/) override {
    note(text("/predict steps {}+{}", s.first, s.count));
  }

 private:
  void note(const std::string& event) {
    events.push_back(event);
    if (action) action(event);
  }
};

}  // namespace lockstep
