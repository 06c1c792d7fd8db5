#pragma once

#include <iosfwd>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "lockstep/callback.h"
#include "lockstep/dataset.h"
#include "lockstep/layer.h"
#include "lockstep/metrics.h"
#include "lockstep/optimizers.h"
#include "lockstep/strategy.h"

namespace lockstep {

/// One loss for every output, a list in the order of the outputs, or `Losses::named(...)`.
struct Losses : Group<Loss> {
  Losses() = default;
  Losses(const Group<Loss>& losses) : Group(losses) {}
  Losses(std::initializer_list<Loss> losses) : Group(losses) {}
  Losses(const Loss& loss) : Group(loss) {}
  Losses(const char* name) : Group(Loss(name)) {}
};

/// Metrics for every output, or a list for each of some outputs, by name.
struct Metrics {
  Metrics() = default;
  Metrics(std::initializer_list<Metric> metrics) : for_all(metrics) {}
  Metrics(std::vector<Metric> metrics) : for_all(std::move(metrics)) {}
  static Metrics named(std::map<std::string, std::vector<Metric>> by_output);

  std::vector<Metric> for_all;
  std::map<std::string, std::vector<Metric>> by_output;
};

struct CompileOptions {
  std::optional<Optimizer> optimizer = "rmsprop";
  Losses loss{};
  /// In the order of the outputs, or named.
  Group<double> loss_weights{};
  Metrics metrics{};
  /// Like `metrics`, but these see the sample weights.
  Metrics weighted_metrics{};
  /// The steps in each call to the device. It changes speed only; 0 lets the engine choose.
  int steps_per_execution = 0;
  /// Whether a NaN or infinite loss or gradient is an error, and `save` refuses such weights.
  bool stop_on_nan = true;
  Strategy strategy{};
};

/// Arrays, which are batched for you, or a dataset of batches.
class Data {
 public:
  Data() = default;
  Data(Dataset dataset) : dataset_(std::move(dataset)) {}
  Data(Arrays x, Arrays y = {}, Arrays sample_weight = {})
      : arrays_{std::move(x), std::move(y), std::move(sample_weight)} {}
  Data(const Array& x) : Data(Arrays(x)) {}

  bool empty() const { return !dataset_ && arrays_.x.empty(); }
  const std::optional<Dataset>& dataset() const { return dataset_; }
  const Element& arrays() const { return arrays_; }

 private:
  std::optional<Dataset> dataset_;
  Element arrays_;
};

/// Every Nth epoch, or a list of epochs. Both count from 1.
class Epochs {
 public:
  Epochs(int period) : period_(period) {}
  Epochs(std::initializer_list<int> listed) : listed_(listed) {}
  Epochs(std::vector<int> listed) : listed_(std::move(listed)) {}

  bool includes(int epoch) const;
  bool is_valid() const;

 private:
  int period_ = 0;
  std::vector<int> listed_;
};

/// A progress bar on a terminal, else a line for each epoch. 0 is silent, 1 the bar, 2 the lines.
inline constexpr int kAutoVerbose = -1;

struct FitOptions {
  /// For arrays: the whole batch, however many replicas share it. By default, 32.
  std::optional<std::int64_t> batch_size{};
  int epochs = 1;
  int initial_epoch = 0;
  /// Without it, an epoch is one pass. With it, a dataset carries on from epoch to epoch, and
  /// arrays repeat as needed.
  std::optional<std::int64_t> steps_per_epoch{};
  /// For arrays: a new order each pass.
  bool shuffle = true;
  Data validation_data{};
  /// For arrays: this share of the last rows is held out.
  double validation_split = 0;
  /// Only so many batches, the same ones each time.
  std::optional<std::int64_t> validation_steps{};
  Epochs validation_freq = 1;
  /// Multiplies the loss of each training example, or of each step of a sequence of labels, by the
  /// weight of its class; 1 for those not listed.
  std::map<int, double> class_weight{};
  /// Takes `class_weight` from `balanced_class_weight` on the training rows.
  bool balance_classes = false;
  std::vector<CallbackRef> callbacks{};
  /// A folder for checkpoints, local or gs://. If it holds one, `fit` resumes from it. SIGINT and
  /// SIGTERM then save one and throw Interrupted.
  std::string model_dir{};
  /// In steps. By default, at the end of each epoch.
  std::optional<std::int64_t> checkpoint_every{};
  int keep_checkpoints = 3;
  int verbose = kAutoVerbose;
  /// Ends the line that `fit` prints if it waited long for its data.
  std::string slow_input_advice = "try prefetch(), or map with more threads";
};

/// For `evaluate` and `predict`.
struct RunOptions {
  /// For arrays. By default, 32.
  std::optional<std::int64_t> batch_size{};
  std::optional<std::int64_t> steps{};
  std::vector<CallbackRef> callbacks{};
  int verbose = 0;
};

struct ExplainOptions {
  /// The whole batch. By default the rows of `batch`, or else 32.
  std::optional<std::int64_t> batch_size{};
  /// Stands in for other sizes that the model leaves open.
  std::int64_t unknown_size = 64;
  /// "graph", "stablehlo" or, on the cpu, "kernels" gives a replica's program instead of the
  /// report.
  std::string emit{};
  /// A batch to train on, in place of one that is made from the model's inputs. Only its shapes and
  /// dtypes count.
  std::optional<Element> batch{};
  /// Chips that need not be there, such as "v5e:4x4" or "h100:8", in place of the strategy's
  /// device. The report then says whether the step fits in them.
  std::string topology{};
  /// In place of the strategy's.
  std::string shard{};
  /// For a topology: our own estimate, which is quick, even if its compiler is installed.
  bool estimate = false;
};

/// The logs of each epoch of a `fit`.
struct History {
  std::vector<int> epochs;
  /// A value for each epoch; none where validation was skipped. A log of several values has an
  /// entry for each: "f1_score[0]", "f1_score[1]".
  std::map<std::string, std::vector<std::optional<double>>> history;
  std::vector<double> epoch_seconds;
  std::int64_t steps = 0;
  /// The time for which training stood still, waiting for batches.
  double input_wait_seconds = 0;

  /// The values of one name, without the gaps. Throws if there is no such name.
  std::vector<double> operator[](const std::string& name) const;
  std::string to_json() const;
};

/// A network that can be trained, run and saved. Copies share everything. Use it from one thread at
/// a time.
class Model : public Layer {
 public:
  struct State;

  /// A functional model.
  Model(const Symbols& inputs, const Symbols& outputs, const std::string& name = {});
  /// Makes any layer a model, such as one of your own.
  explicit Model(const Layer& network);
  Model(const Model&) = default;
  Model& operator=(const Model&) = default;
  virtual ~Model() = default;

  void compile(const CompileOptions& options);
  /// Compiles with Keras's arguments to `compile`, in the JSON of its files, as `load_model` does.
  /// What cannot be run gives a warning, and stays for `save`. Such a loss or optimizer makes a
  /// step that needs it an error.
  void compile_from_config(const Config& config);
  /// What `compile` was given, or what the model's file held. Change it and compile again to keep
  /// the rest, the optimizer's state included.
  const CompileOptions& compile_options() const;
  /// Throws if there is none.
  const Optimizer& optimizer() const;

  /// Freezes the layers, at any depth, whose name or path fits a pattern such as "base", "block*"
  /// or "base/conv?". Throws if there is none.
  void freeze(const std::string& pattern) const;
  /// Thaws them, also inside a frozen model.
  void unfreeze(const std::string& pattern) const;

  /// Adapts each Normalization, Discretization, lookup and vectorizer that never was, on what
  /// reaches it from the data. Returns a sentence on each. `fit` does this, and warns with them.
  std::vector<std::string> adapt(const Data& data) const;

  History fit(const Data& data, const FitOptions& options = {});
  History fit(const Arrays& x, const Arrays& y, const FitOptions& options);
  Logs evaluate(const Data& data, const RunOptions& options = {});
  Arrays predict(const Data& data, const RunOptions& options = {});
  /// One step. The logs are those of this batch alone.
  Logs train_on_batch(const Arrays& x, const Arrays& y = {}, const Arrays& sample_weight = {});
  Logs test_on_batch(const Arrays& x, const Arrays& y = {}, const Arrays& sample_weight = {});
  /// Ends a running `fit` before its next step.
  void stop_training();

  // Override these to change a step and keep `fit`. They are traced, and run on the device. An
  // epoch's logs are those of its last step, so return the results of metrics.
  virtual Logs train_step(const Batch& batch);
  virtual Logs test_step(const Batch& batch);
  virtual Tensors predict_step(const Batch& batch);
  /// The compiled losses, weighted, plus `regularization_loss`.
  Tensor compute_loss(const Batch& batch, const Tensors& predictions) const;
  /// Updates the running loss and the compiled metrics, and returns their results.
  Logs compute_metrics(const Batch& batch, const Tensors& predictions, const Tensor& loss) const;

  /// Writes a file that Keras loads, with the training settings and the optimizer's state. Of
  /// several hosts, only the chief writes.
  void save(const std::string& path) const;
  /// The weights alone, in Keras's `.weights.h5` format or, by their paths, as `.safetensors`.
  void save_weights(const std::string& path) const;
  /// From a weights file of either kind, the index of sharded ones, or a whole model's file.
  /// Changes no weight unless all of them fit.
  void load_weights(const std::string& path) const;
  /// Any JSON that travels inside the model's file, where Keras ignores it. The program keeps the
  /// names of labels and columns there.
  const Config& notes() const;
  void set_notes(const Config& notes);

  /// These are empty unless it is a built sequential or functional model.
  Symbols inputs() const;
  Symbols outputs() const;
  std::vector<std::string> output_names() const;
  /// The lookups, hashes and vectorizers that read one of `inputs` on the host.
  std::vector<Layer> host_layers(std::size_t input) const;
  /// Prints a table of the layers, by default to standard output.
  void summary() const;
  void summary(std::ostream& out) const;
  /// Compiles the training step, and reports what runs where, its collectives and its memory. It
  /// makes no weight and no batch.
  std::string explain(const ExplainOptions& options = {});

 private:
  friend struct Internals;
  State& state() const { return *state_; }

  std::shared_ptr<State> state_;
};

/// Layers in a row. Without an Input first, it is built from the first data that it sees.
class Sequential : public Model {
 public:
  /// A layer, or an Input.
  struct Part : Layer {
    Part(const Layer& layer) : Layer(layer) {}
    Part(const Symbol& input) : Layer(input.layer()) {}
  };

  Sequential(std::initializer_list<Part> parts = {}, const std::string& name = {});
  void add(const Part& part);
};

/// Reads a Keras file, and compiles the model if the file says how. Nothing in a file is ever
/// executed.
Model load_model(const std::string& path, const Strategy& strategy = {});

/// Throws now if saving a model to `path` would be refused later.
void check_saveable(const std::string& path);

}  // namespace lockstep
