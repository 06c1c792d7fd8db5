#include "backend/pjrt/client/compilation.h"

#include <mutex>
#include <protozero/pbf_writer.hpp>
#include <set>

#include "backend/pjrt/stablehlo.h"

namespace lockstep::pjrt {
namespace {

/// XLA's ExecutableBuildOptionsProto.
std::string build_options(const std::vector<int>& device_ids) {
  std::string assignment;
  protozero::pbf_writer assignment_fields(assignment);
  assignment_fields.add_int32(/*replica_count*/ 1, 1);
  assignment_fields.add_int32(/*computation_count*/ 2, count_of(device_ids));
  for (const int& id : device_ids) {
    std::string devices;
    protozero::pbf_writer(devices).add_packed_int64(/*replica_device_ids*/ 1, &id, &id + 1);
    assignment_fields.add_message(/*computation_devices*/ 3, devices);
  }

  std::string build;
  protozero::pbf_writer fields(build);
  fields.add_int64(/*device_ordinal*/ 1, -1);
  fields.add_int64(/*num_replicas*/ 4, 1);
  fields.add_int64(/*num_partitions*/ 5, count_of(device_ids));
  fields.add_bool(/*use_spmd_partitioning*/ 6, device_ids.size() > 1);
  fields.add_message(/*device_assignment*/ 9, assignment);
  fields.add_bool(/*use_shardy_partitioner*/ 19, device_ids.size() > 1);
  return build;
}

/// An entry of a map from names to XLA's OptionOverrideProto.
std::string override_entry(const XlaOption& option) {
  std::string value;
  protozero::pbf_writer value_fields(value);
  if (const auto* const word = std::get_if<std::string_view>(&option.value))
    value_fields.add_string(/*string_field*/ 1, word->data(), word->size());
  if (const auto* const flag = std::get_if<bool>(&option.value))
    value_fields.add_bool(/*bool_field*/ 2, *flag);
  if (const auto* const number = std::get_if<int64_t>(&option.value))
    value_fields.add_int64(/*int_field*/ 3, *number);
  std::string entry;
  protozero::pbf_writer fields(entry);
  fields.add_string(/*key*/ 1, option.name.data(), option.name.size());
  fields.add_message(/*value*/ 2, value);
  return entry;
}

/// So that each costs one attempt in a process.
class RefusedOptions {
 public:
  bool has(const Plugin& plugin, const XlaOption& option) {
    const std::scoped_lock lock(mutex_);
    return refused_.contains({&plugin, option.name});
  }

  void add(const Plugin& plugin, const XlaOption& option) {
    const std::scoped_lock lock(mutex_);
    if (refused_.emplace(&plugin, option.name).second && !option.if_unknown.empty())
      warn(text("the PJRT plugin has no option {}, so {}", option.name, option.if_unknown));
  }

 private:
  std::mutex mutex_;
  std::set<std::pair<const Plugin*, std::string_view>> refused_;
};

}  // namespace

Compilation::Compilation(const Program& program, std::vector<int> device_ids, Platform platform)
    : device_ids_(std::move(device_ids)),
      code_(to_stablehlo(program, count_of(device_ids_), platform)),
      xla_options_(choose_xla_options(program, count_of(device_ids_), platform)) {}

std::string Compilation::options() const {
  std::string serialized;
  protozero::pbf_writer fields(serialized);
  fields.add_message(/*executable_build_options*/ 3, build_options(device_ids_));
  for (const XlaOption& option : xla_options_)
    fields.add_message(/*env_option_overrides*/ 7, override_entry(option));
  return serialized;
}

void Compilation::attempt(
    const Plugin& plugin,
    const std::function<void(const PJRT_Program&, const std::string&)>& compile) {
  static RefusedOptions refused;
  constexpr std::string_view kFormat = "mlir";
  Arguments<PJRT_Program> program;
  program.format = kFormat.data();
  program.format_size = kFormat.size();
  program.code = code_.data();
  program.code_size = code_.size();
  for (;;) {
    std::erase_if(xla_options_,
                  [&](const XlaOption& option) { return refused.has(plugin, option); });
    try {
      return compile(program, options());
    } catch (const Error& error) {
      const auto named = std::ranges::find_if(xla_options_, [&](const XlaOption& option) {
        return mentions_option(error.what(), option.name);
      });
      // Some TPUs refuse a kind of fusion without naming its option.
      if (named != xla_options_.end()) {
        refused.add(plugin, *named);
      } else if (std::erase_if(xla_options_, std::mem_fn(&XlaOption::is_tuning)) == 0) {
        throw;
      }
    }
  }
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
