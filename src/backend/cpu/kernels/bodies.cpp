#include "backend/cpu/fusion.h"
#include "backend/cpu/plan.h"

namespace lockstep::cpu {
namespace {

std::vector<int64_t> sizes_in_bytes(const Graph& graph, const std::vector<ValueId>& values) {
  std::vector<int64_t> sizes;
  for (const ValueId value : values) sizes.push_back(byte_size(graph.type(value)));
  return sizes;
}

/// The carries live in the node's outputs, which a body updates as a step updates its state.
class BodyKernel {
 public:
  BodyKernel(const Node& node, int threads)
      : op_(node.op),
        inputs_(node.inputs),
        outputs_(node.outputs),
        spec_(*node.bodies()),
        input_bytes_(sizes_in_bytes(spec_.body(), spec_.body().parameters)),
        output_bytes_(sizes_in_bytes(spec_.body(), spec_.body().results)) {
    std::vector<Plan::Update> updates;
    for (int i = 0; i < spec_.carries; ++i) updates.push_back({i, i});
    const Planning planning{threads,
                            spec_.saves_memory ? INT32_MAX : spec_.carries + spec_.sequences};
    for (const auto& body : std::exchange(spec_.bodies, {}))
      plans.push_back(std::make_shared<const Plan>(*body, updates, 0, planning));
  }

  void operator()(const Frame& frame) const {
    const auto holds = [&](ValueId predicate) { return *frame.at<std::uint8_t>(predicate) != 0; };
    const Plan& plan = *plans[op_ == Op::Cond && !holds(inputs_[spec_.predicate]) ? 1 : 0];
    const Plan::Run run = plan.start(frame.scratch, frame.scratch + plan.frame_size());
    for (int i = 0; i < count_of(inputs_); ++i) {
      void* const place = frame.at<void>(i < spec_.carries ? outputs_[i] : inputs_[i]);
      if (place != frame.at<void>(inputs_[i]))
        copy_bytes(frame.pool, frame.at<void>(inputs_[i]), place, input_bytes_[i]);
      run.bind(i, place);
    }
    run.prepare(frame);
    if (op_ == Op::Cond) take_step(frame, run, 0);
    while (op_ == Op::While && holds(outputs_[spec_.predicate])) take_step(frame, run, 0);
    for (int64_t step = 0; op_ == Op::Scan && step < spec_.length; ++step)
      take_step(frame, run, spec_.reverse ? spec_.length - 1 - step : step);
  }

  /// On paper. A cond counts for its longer branch, and a while for one round.
  double time_on(int threads) const {
    double longest = 0;
    for (const auto& plan : plans) {
      double step = plan->run_time();
      for (int i = spec_.carries; i < count_of(outputs_); ++i)
        step += copy_loop(output_bytes_[i]).time_on(threads);
      longest =
          std::max(longest, plan->prepare_time(threads) +
                                static_cast<double>(op_ == Op::Scan ? spec_.length : 1) * step);
    }
    return longest;
  }

  std::vector<std::shared_ptr<const Plan>> plans;

 private:
  void take_step(const Frame& frame, const Plan::Run& run, int64_t time) const {
    for (int i = spec_.carries; spec_.is_sequence(i); ++i)
      run.bind(i, frame.at<std::byte>(inputs_[i]) + time * input_bytes_[i]);
    run.run_rest(frame);
    for (int i = spec_.carries; i < count_of(outputs_); ++i) {
      copy_bytes(frame.pool, run.result(i),
                 frame.at<std::byte>(outputs_[i]) + time * output_bytes_[i], output_bytes_[i]);
    }
  }

  Op op_;
  std::vector<ValueId> inputs_;
  std::vector<ValueId> outputs_;
  BodySpec spec_;
  /// Of the body's parameters and results.
  std::vector<int64_t> input_bytes_;
  std::vector<int64_t> output_bytes_;
};

}  // namespace

Kernel plan_bodies(const Graph& graph, const Node& node, int threads) {
  BodyKernel bodies(node, threads);
  Kernel kernel = kernel_for(node);
  for (const auto& plan : bodies.plans) {
    kernel.shared_scratch =
        std::max(kernel.shared_scratch, plan->frame_size() + plan->prepared_size());
    kernel.thread_scratch = std::max(kernel.thread_scratch, plan->thread_scratch());
  }
  for (int i = 0; i < node.bodies()->carries; ++i) {
    if (is_only_use(graph, node, i))
      kernel.may_overwrite.emplace_back(node.outputs[i], node.inputs[i]);
  }
  kernel.body = bodies.plans.front();
  kernel.loops = {Loop::serial(bodies.time_on(threads))};
  kernel.run = std::move(bodies);
  return kernel;
}

}  // namespace lockstep::cpu
