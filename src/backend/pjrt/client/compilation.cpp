#include "backend/pjrt/client/compilation.h"

#include <protozero/pbf_writer.hpp>

#include "backend/pjrt/stablehlo.h"

namespace lockstep::pjrt {
namespace {

/// XLA's CompileOptionsProto.
std::string compile_options(const std::vector<int>& device_ids) {
  std::string devices;
  protozero::pbf_writer(devices).add_packed_int64(/*replica_device_ids*/ 1, device_ids.begin(),
                                                  device_ids.end());

  std::string assignment;
  protozero::pbf_writer assignment_fields(assignment);
  assignment_fields.add_int32(/*replica_count*/ 1, count_of(device_ids));
  assignment_fields.add_int32(/*computation_count*/ 2, 1);
  assignment_fields.add_message(/*computation_devices*/ 3, devices);

  std::string build;
  protozero::pbf_writer build_fields(build);
  build_fields.add_int64(/*device_ordinal*/ 1, -1);
  build_fields.add_int64(/*num_replicas*/ 4, count_of(device_ids));
  build_fields.add_int64(/*num_partitions*/ 5, 1);
  build_fields.add_message(/*device_assignment*/ 9, assignment);

  std::string options;
  protozero::pbf_writer(options).add_message(/*executable_build_options*/ 3, build);
  return options;
}

bool makes_halves(const Graph& graph, const Node& node) {
  return is_half(graph.type(node.output()).dtype);
}

}  // namespace

Compilation::Compilation(const Program& program, const std::vector<int>& device_ids)
    : code_(to_stablehlo(program, count_of(device_ids))), options_(compile_options(device_ids)) {
  constexpr std::string_view kFormat = "mlir";
  program_.format = kFormat.data();
  program_.format_size = kFormat.size();
  // XLA would otherwise skip the rounding of a cast that is widened again.
  if (has_node(program.graph, makes_halves)) turn_off("xla_allow_excess_precision");
}

void Compilation::turn_off(std::string_view option) {
  std::string value;
  protozero::pbf_writer(value).add_bool(/*bool_field*/ 2, false);
  std::string entry;
  protozero::pbf_writer entry_fields(entry);
  entry_fields.add_string(/*key*/ 1, option.data(), option.size());
  entry_fields.add_message(/*value*/ 2, value);
  protozero::pbf_writer(options_).add_message(/*env_option_overrides*/ 7, entry);
}

int64_t take_scratch_bytes(const Plugin& plugin, PJRT_Executable* executable) {
  const Owned<PJRT_Executable> owned = plugin.own(executable, &PJRT_Api::PJRT_Executable_Destroy,
                                                  &PJRT_Executable_Destroy_Args::executable);
  try {
    return plugin
        .ask(&PJRT_Api::PJRT_Executable_GetCompiledMemoryStats,
             &PJRT_Executable_GetCompiledMemoryStats_Args::executable, executable)
        .temp_size_in_bytes;
  } catch (const Error&) {
    return 0;
  }
}

}  // namespace lockstep::pjrt
