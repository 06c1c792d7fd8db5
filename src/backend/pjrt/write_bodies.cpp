#include "backend/pjrt/mlir_writer.h"

namespace lockstep::pjrt {
namespace {

MlirValues write_scan(MlirWriter& out, const BodySpec& spec, const MlirValues& in,
                      const Types& types, int replicas) {
  const auto length = static_cast<double>(spec.length);
  MlirValues carried(in.begin(), in.begin() + spec.carries);
  for (size_t i = carried.size(); i < types.size(); ++i) carried.push_back(out.zeros(types[i]));
  carried.push_back(out.scalar(0, DType::Int32));
  const auto goes_on = [&](const MlirValues& now) {
    return out.compare("LT", now.back(), out.scalar(length, DType::Int32));
  };
  return out.loop(carried, goes_on, [&](const MlirValues& now) {
    const MlirValue time =
        spec.reverse ? out.simple("subtract", {out.scalar(length - 1, DType::Int32), now.back()})
                     : now.back();
    MlirValues arguments = in;
    for (int i = 0; i < spec.carries + spec.sequences; ++i)
      arguments[i] = i < spec.carries ? now[i] : out.item(in[i], time);
    MlirValues next = write_graph(out, spec.body(), arguments, replicas);
    for (int i = spec.carries; i < count_of(next); ++i)
      next[i] = out.with_item(now[i], time, next[i]);
    next.push_back(out.simple("add", {now.back(), out.scalar(1, DType::Int32)}));
    return next;
  });
}

MlirValues write_while(MlirWriter& out, const BodySpec& spec, const MlirValues& in, int replicas) {
  const auto step = [&](const MlirValues& now) {
    MlirValues arguments = in;
    std::ranges::copy(now, arguments.begin());
    return write_graph(out, spec.body(), arguments, replicas);
  };
  return out.loop(
      {in.begin(), in.begin() + spec.carries},
      [&](const MlirValues& now) { return now[spec.predicate]; }, step);
}

}  // namespace

MlirValues write_bodies(MlirWriter& out, const Node& node, const MlirValues& inputs,
                        const Types& types, int replicas) {
  const BodySpec& spec = *node.bodies();
  if (node.op == Op::Scan) return write_scan(out, spec, inputs, types, replicas);
  if (node.op == Op::While) return write_while(out, spec, inputs, replicas);
  std::vector<MlirWriter::Region> branches(spec.bodies.size());
  for (size_t i = 0; i < branches.size(); ++i) {
    branches[i].write = [&, i](const MlirValues& /*none*/) {
      return write_graph(out, *spec.bodies[i], inputs, replicas);
    };
  }
  return out.with_regions("if", {inputs[spec.predicate]}, types, branches);
}

}  // namespace lockstep::pjrt
