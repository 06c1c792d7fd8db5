#include "backend/cpu/plan.h"

namespace lockstep::cpu {

// The carries live in the node's outputs, which the body updates as a step updates its state.
Kernel plan_scan(const Graph& graph, const Node& node, int threads) {
  const auto& spec = node.get<ScanSpec>();
  std::vector<Plan::Update> updates;
  for (int i = 0; i < spec.carries; ++i) updates.push_back({i, i});
  const auto body = std::make_shared<const Plan>(*spec.body, updates, 0,
                                                 Planning{threads, spec.carries + spec.sequences});
  const int64_t length = graph.shape(node.inputs[spec.carries])[0];
  std::vector<int64_t> input_sizes;
  for (const ValueId parameter : spec.body->parameters)
    input_sizes.push_back(spec.body->elements(parameter));
  std::vector<int64_t> output_sizes;
  for (const ValueId result : spec.body->results)
    output_sizes.push_back(spec.body->elements(result));

  Kernel kernel = kernel_for(node);
  kernel.shared_scratch = body->frame_size() + body->prepared_size();
  kernel.thread_scratch = body->thread_scratch();
  kernel.holds_kernels = true;
  kernel.run = [=](const Frame& frame) {
    const Plan::Run run = body->start(frame.scratch, frame.scratch + body->frame_size());
    for (int i = 0; i < count_of(node.inputs); ++i) {
      if (i < spec.carries)
        copy_elements(frame.pool, frame.at(node.inputs[i]), frame.at(node.outputs[i]),
                      input_sizes[i]);
      run.bind(i, frame.at(i < spec.carries ? node.outputs[i] : node.inputs[i]));
    }
    run.prepare(frame);
    for (int64_t step = 0; step < length; ++step) {
      const int64_t time = spec.reverse ? length - 1 - step : step;
      for (int i = spec.carries; i < spec.carries + spec.sequences; ++i)
        run.bind(i, frame.at(node.inputs[i]) + time * input_sizes[i]);
      run.run_rest(frame);
      for (int i = spec.carries; i < count_of(node.outputs); ++i) {
        copy_elements(frame.pool, run.result(i), frame.at(node.outputs[i]) + time * output_sizes[i],
                      output_sizes[i]);
      }
    }
  };
  return kernel;
}

}  // namespace lockstep::cpu
