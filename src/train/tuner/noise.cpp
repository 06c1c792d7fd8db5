#include <cmath>

#include "lockstep/ops.h"
#include "nn/optimizers/update_probe.h"
#include "train/tuner/experiments.h"

namespace lockstep::tuner {

std::optional<double> NoiseMeter::Reading::scale() const {
  const double ratio = variance / squared_mean;
  // Past the number of rows, the error of the squared mean is as large as its value.
  if (squared_mean > 0 && ratio <= static_cast<double>(rows)) return ratio;
  return std::nullopt;
}

NoiseMeter::NoiseMeter(Sandbox& sandbox, const Sample& sample, int64_t batch_size)
    : sandbox_(sandbox),
      sample_(sample),
      batch_size_(batch_size),
      step_(sandbox.model().compile_options().strategy,
            [this](const Batch& batch) { return trace(batch); }) {}

Logs NoiseMeter::trace(const Batch& batch) {
  const UpdateProbe probe(sandbox_.model().compile_options().optimizer, {});
  sandbox_.model().train_step(batch);
  Tensor of_batch = zeros({});
  Tensor of_sum = zeros({});
  for (const Gradient& gradient : probe.gradients()) {
    const Variable& total =
        sums_.emplace_back(zero_variable({DType::Float32, gradient.value.shape()}, "gradient_sum"));
    total.assign_add(gradient.value);
    of_batch = of_batch + sum(square(gradient.value));
    of_sum = of_sum + sum(square(total));
  }
  return {{"of_batch", of_batch}, {"of_sum", of_sum}};
}

// The expected squared length of a gradient over n rows is squared_mean + variance / n. One batch
// and all of them together give two such equations.
NoiseMeter::Reading NoiseMeter::read(int batches) {
  for (const Variable& total : sums_) state_of(total).set_to_zero();
  Dataset::Iterator source = sample_.batches(batch_size_, ++readings_);
  const double count = batches;
  double of_one = 0;
  double of_all = 0;
  for (int batch = 0; batch < batches; ++batch) {
    const Logs logs = sandbox_.run(step_, source.take(1).front());
    of_one += logs["of_batch"] / count;
    of_all = logs["of_sum"] / (count * count);
  }
  const double excess = std::max(of_one - of_all, 0.0) / (count - 1);
  return {excess * count * static_cast<double>(batch_size_), of_all - excess,
          batches * batch_size_};
}

}  // namespace lockstep::tuner
