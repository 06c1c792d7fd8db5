#include "backend/pjrt/mlir_writer.h"
#include "core/fail.h"

namespace lockstep::pjrt {
namespace {

/// In the words of Shardy, XLA's partitioner.
std::string sharding_of(const Port& port) {
  std::vector<std::string> axes(port.value.type.shape.size(), "{}");
  if (port.split_axis) axes[*port.split_axis] = "{\"replicas\"}";
  return text("<@mesh, [{}]>", join(axes));
}

/// One side of the main function, which has the whole arrays.
struct Boundary {
  Boundary(MlirWriter& out, const std::vector<Port>& ports, int replicas) {
    for (const Port& port : ports) {
      Type type = port.value.type;
      if (port.split_axis) type.shape[*port.split_axis] *= replicas;
      parts.push_back(port.value);
      wholes.push_back(replicas > 1 ? out.fresh(type) : port.value);
      shardings.push_back(sharding_of(port));
      std::vector<std::string> notes;
      if (replicas > 1) notes.push_back("sdy.sharding = #sdy.sharding" + shardings.back());
      if (port.donated_to) notes.push_back(text("tf.aliasing_output = {} : i32", *port.donated_to));
      declarations.push_back(mlir_type(type) + (notes.empty() ? "" : text(" {{{}}}", join(notes))));
    }
  }

  MlirValues parts;
  MlirValues wholes;
  std::vector<std::string> shardings;
  std::vector<std::string> declarations;
};

}  // namespace

std::string write_module(MlirWriter& out, const std::vector<Port>& arguments,
                         const std::vector<Port>& results, int replicas) {
  Boundary in(out, arguments, replicas);
  const Boundary end(out, results, replicas);
  for (size_t i = 0; i < arguments.size(); ++i)
    in.declarations[i].insert(0, in.wholes[i].name + ": ");
  std::string mesh;
  std::string body = out.code();
  if (replicas > 1) {
    mesh = text("sdy.mesh @mesh = <[\"replicas\"={}]>\n", replicas);
    body = text(
        "{} = sdy.manual_computation({}) in_shardings=[{}] out_shardings=[{}] "
        "manual_axes={{\"replicas\"}} ({}) {{\n{}sdy.return {} : {}\n}} : ({}) -> ({})\n",
        mlir_names(end.wholes), mlir_names(in.wholes), join(in.shardings), join(end.shardings),
        mlir_arguments(in.parts), body, mlir_names(end.parts), mlir_types(end.parts),
        mlir_types(in.wholes), mlir_types(end.wholes));
  }
  return text(
      "module @step attributes {{mhlo.num_partitions = {} : i32, mhlo.num_replicas = 1 : i32}} "
      "{{\n{}func.func public @main({}) -> ({}) {{\n{}return {} : {}\n}}\n}}\n",
      replicas, mesh, join(in.declarations), join(end.declarations), body, mlir_names(end.wholes),
      mlir_types(end.wholes));
}

}  // namespace lockstep::pjrt
