#pragma once

#include <concepts>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "lockstep/error.h"
#include "lockstep/fields.h"

namespace lockstep {

class CompiledStep;
class Dataset;
class Layer;
class Logs;
class Step;
class Strategy;
class Variable;

/// The contents of a checkpoint. One list of `keep` calls serves both ways: when saving, each
/// stores its value, and when restoring, each overwrites it. A name that the checkpoint lacks
/// leaves the value as it is.
class Checkpoint {
 public:
  struct Contents;

  bool is_restoring() const { return restoring_; }

  /// A number, a bool or a Config, or an optional or a vector of those.
  template <class T>
  requires std::is_arithmetic_v<T> || std::same_as<T, Config> || requires {
    typename T::value_type;
  }
  void keep(const std::string& name, T& value) {
    if (!restoring_) return store(name, detail::encode(value));
    if (const Config* stored = find(name)) value = detail::decode<T>(*stored);
  }
  void keep(const std::string& name, std::string& bytes);
  void keep(const std::string& name, Array& array);
  void keep(const std::string& name, std::vector<Array>& arrays);
  void keep(const std::string& name, Logs& logs);

  // Each of these throws if what it restores was kept for something else.
  void keep(const std::string& name, const Variable& variable);
  /// The weights.
  void keep(const std::string& name, const Layer& layer);
  /// Every variable that the step uses: weights, optimizer state, metrics and random streams.
  void keep(const std::string& name, const Step& step);
  /// The order of the passes, and a checksum of all the data, for which it is read once. Keep the
  /// numbers of the pass and the batch yourself.
  void keep(const std::string& name, const Dataset& data);

  /// Settings that a resumed run must share. Restoring throws an error that says what differs.
  /// Members that only one side has do not count.
  void expect(const std::string& name, const Config& settings);
  /// A view in which names cannot clash with those of others.
  Checkpoint part(const std::string& name) const;

 private:
  friend struct Internals;
  Checkpoint(std::shared_ptr<Contents> contents, bool restoring);
  void keep_variables(const std::string& name, const std::vector<Variable>& variables);
  /// Traces the step as the run that saved did, which finds its variables.
  void keep_step(const std::string& name, CompiledStep& step);
  void store(const std::string& name, Config value);
  const Config* find(const std::string& name) const;

  std::shared_ptr<Contents> contents_;
  bool restoring_;
  std::string prefix_;
};

/// A short text by which to tell whether the weights of two models are the same.
std::string digest_of_weights(const Layer& layer);

/// SIGINT or SIGTERM ended a run that has checkpoints, after it saved one. By custom, a program
/// then exits with 128 plus the signal.
class Interrupted : public Error {
 public:
  Interrupted(const std::string& message, int signal) : Error(message), signal_(signal) {}
  int signal() const { return signal_; }

 private:
  int signal_;
};

struct CheckpointerOptions {
  /// How many of the newest checkpoints stay.
  int keep = 3;
};

/// Checkpoints for a loop of your own, in `model_dir`/checkpoints. While it lives it holds a local
/// folder's lock, and catches SIGINT and SIGTERM. Of several hosts, each must make the same calls.
class Checkpointer {
 public:
  /// `contents` lists what is kept.
  Checkpointer(const std::string& model_dir, const Strategy& strategy,
               std::function<void(Checkpoint&)> contents, const CheckpointerOptions& options = {});

  /// Restores the newest checkpoint that is whole, and returns its step. Nothing, if there is none.
  std::optional<std::int64_t> restore();
  /// Copies the contents now, and writes them in the background. Steps must not decrease.
  void save(std::int64_t step);
  /// Call it between steps. If a signal has come, it saves and throws Interrupted.
  void stop_if_interrupted(std::int64_t step);
  /// Waits until the last save is committed, and throws if it failed.
  void wait();

 private:
  struct State;

  std::shared_ptr<State> state_;
};

}  // namespace lockstep
