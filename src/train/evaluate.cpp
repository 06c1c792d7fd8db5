#include "core/fail.h"
#include "train/callbacks/progress.h"
#include "train/step_loop.h"

// evaluate and predict.
namespace lockstep {

Logs Model::evaluate(const Data& data, const RunOptions& options) {
  const Dataset batches = to_batches(*this, data, options.batch_size, false);
  const CallbackList callbacks(with_progress(options.callbacks, options.verbose), *this,
                               {.steps = expected_steps(batches, options.steps, "steps")});
  return run_evaluation(*this, batches, options.steps, callbacks);
}

Arrays Model::predict(const Data& data, const RunOptions& options) {
  const Dataset batches =
      to_batches(*this, data.dataset() ? data : Data(data.arrays().x), options.batch_size, false);
  const CallbackList callbacks(with_progress(options.callbacks, options.verbose), *this,
                               {.steps = expected_steps(batches, options.steps, "steps")});
  BatchStream stream(batches, {}, state_->hosts());
  require(stream.has_next(), "the data is empty");

  std::map<std::string, std::vector<Array>> parts;
  StepLoop loop{*this, Phase::Predict, callbacks};
  loop.collect = [&](const Logs& logs) {
    for (const std::string& name : logs.names()) {
      const Array stacked = logs.array(name);
      const Shape& shape = stacked.shape();
      parts[name].push_back(shape.rank() < 2 ? stacked
                                             : stacked.reshape(Shape{shape[0] * shape[1]} +
                                                               shape.axes(2, shape.rank())));
    }
  };
  callbacks.call(&Callback::on_predict_begin);
  loop.run(stream, options.steps);
  callbacks.call(&Callback::on_predict_end);

  Arrays outputs;
  for (const std::string& name : loop.logs.names()) {
    name.starts_with('#') ? outputs.add(concatenate(parts[name]))
                          : outputs.add(name, concatenate(parts[name]));
  }
  return outputs;
}

}  // namespace lockstep
