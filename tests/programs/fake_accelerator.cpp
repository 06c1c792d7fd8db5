// A PJRT plugin that poses as a GPU or a TPU, logs what it is asked, and has XLA's CPU plugin do
// the work. In a job of several hosts, each fetches the others' arguments through the key-value
// store and runs the whole program. test_plugins.py sets its variables:
//
//   FAKE_PLUGIN    the path of the CPU plugin
//   FAKE_PLATFORM  cuda or tpu
//   FAKE_DEVICES   on each host
//   FAKE_MEMORY    of each device, in bytes
//   FAKE_LOG       a file, to whose name the host's number is added
//   FAKE_TROUBLE   start (never returns), launch (never ends), fusion (refuses it), or load

#include <dlfcn.h>
#include <pjrt_c_api.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdlib>
#include <fstream>
#include <protozero/pbf_reader.hpp>
#include <string>
#include <thread>
#include <vector>

namespace {

const PJRT_Api* real = nullptr;
PJRT_Client_Create_Args creation;
int host = 0;
int hosts = 1;

std::string setting(const char* name) {
  const char* const value = std::getenv(name);
  return value != nullptr ? value : "";
}

int devices_of_host() { return std::stoi(setting("FAKE_DEVICES")); }

void note(const std::string& line) {
  std::ofstream(setting("FAKE_LOG") + std::to_string(host), std::ios::app) << line << '\n';
}

bool has_trouble(const char* kind) { return setting("FAKE_TROUBLE") == kind; }

void hang_if(const char* kind) {
  if (has_trouble(kind)) std::this_thread::sleep_for(std::chrono::hours(1));
}

template <class Struct, class Fill>
Struct ask(PJRT_Error* (*function)(Struct*), const Fill& fill) {
  Struct call{};
  call.struct_size = sizeof call;
  fill(call);
  if (function(&call) != nullptr) std::abort();
  return call;
}

PJRT_Error* create(PJRT_Client_Create_Args* call) {
  hang_if("start");
  std::string visible = "visible";
  for (size_t i = 0; i < call->num_options; ++i) {
    const PJRT_NamedValue& option = call->create_options[i];
    const std::string name(option.name, option.name_size);
    if (name == "node_id") host = static_cast<int>(option.int64_value);
    if (name == "num_nodes") hosts = static_cast<int>(option.int64_value);
    for (size_t k = 0; name == "visible_devices" && k < option.value_size; ++k)
      visible += " " + std::to_string(option.int64_array_value[k]);
  }
  note(visible);
  for (const char* name : {"LIBTPU_INIT_ARGS", "PJRT_GPU_ENABLE_ASYNC_DISPATCH"})
    note(name + (" " + setting(name)));
  constexpr std::string_view kCount = "cpu_device_count";
  PJRT_NamedValue count{};
  count.struct_size = PJRT_NamedValue_STRUCT_SIZE;
  count.name = kCount.data();
  count.name_size = kCount.size();
  count.type = PJRT_NamedValue_kInt64;
  count.int64_value = int64_t{hosts} * devices_of_host();
  count.value_size = 1;
  creation = *call;
  creation.client = call->client = ask(real->PJRT_Client_Create, [&](auto& own) {
                                     own.create_options = &count;
                                     own.num_options = 1;
                                   }).client;
  return nullptr;
}

PJRT_Error* compile(PJRT_Client_Compile_Args* call) {
  std::string names;
  protozero::pbf_reader options(call->compile_options, call->compile_options_size);
  while (options.next(/*env_option_overrides*/ 7)) {
    protozero::pbf_reader entry = options.get_message();
    if (entry.next(/*key*/ 1)) names += " " + entry.get_string();
  }
  const std::string code(call->program->code, call->program->code_size);
  std::ofstream(setting("FAKE_LOG") + "-programs", std::ios::app) << code;
  const PJRT_Program* const given = call->program;
  PJRT_Program broken = *given;
  broken.code_size = 3;
  if (has_trouble("fusion") && names.find("fusion") != std::string::npos) call->program = &broken;
  PJRT_Error* const error = real->PJRT_Client_Compile(call);
  call->program = given;
  note((error == nullptr ? "compiled" : "refused") + names);
  return error;
}

void await_and_destroy(PJRT_Event* event) {
  ask(real->PJRT_Event_Await, [&](auto& call) { call.event = event; });
  ask(real->PJRT_Event_Destroy, [&](auto& call) { call.event = event; });
}

std::string bytes_of(PJRT_Buffer* buffer) {
  std::string bytes(
      ask(real->PJRT_Buffer_ToHostBuffer, [&](auto& call) { call.src = buffer; }).dst_size, '\0');
  await_and_destroy(ask(real->PJRT_Buffer_ToHostBuffer, [&](auto& call) {
                      call.src = buffer;
                      call.dst = bytes.data();
                      call.dst_size = bytes.size();
                    }).event);
  return bytes;
}

void put(const std::string& key, const std::string& value) {
  ask(creation.kv_put_callback, [&](auto& call) {
    call.key = key.data();
    call.key_size = key.size();
    call.value = value.data();
    call.value_size = value.size();
    call.user_arg = creation.kv_put_user_arg;
  });
}

PJRT_Buffer* get(const std::string& key, PJRT_Buffer* like, int device) {
  const auto got = ask(creation.kv_get_callback, [&](auto& call) {
    call.key = key.data();
    call.key_size = key.size();
    call.timeout_in_ms = 300'000;
    call.user_arg = creation.kv_get_user_arg;
  });
  const auto of_like = [&](auto& call) { call.buffer = like; };
  const auto shape = ask(real->PJRT_Buffer_Dimensions, of_like);
  const auto made = ask(real->PJRT_Client_BufferFromHostBuffer, [&](auto& call) {
    call.client = creation.client;
    call.data = got.value;
    call.type = ask(real->PJRT_Buffer_ElementType, of_like).type;
    call.dims = shape.dims;
    call.num_dims = shape.num_dims;
    call.device = ask(real->PJRT_Client_Devices, [](auto& list) {
                    list.client = creation.client;
                  }).devices[device];
  });
  await_and_destroy(made.done_with_host_buffer);
  got.value_deleter_callback(got.value);
  return made.buffer;
}

// The process is short-lived, so the other hosts' buffers are never freed.
PJRT_Error* execute(PJRT_LoadedExecutable_Execute_Args* call) {
  note("launch " + std::to_string(call->options->launch_id));
  if (hosts == 1) return real->PJRT_LoadedExecutable_Execute(call);
  static int launches = 0;
  const auto key = [launch = ++launches](int device, size_t argument) {
    return std::to_string(launch) + "/" + std::to_string(device) + "/" + std::to_string(argument);
  };
  const int local = devices_of_host();
  const int first = host * local;
  for (int device = 0; device < local; ++device) {
    for (size_t i = 0; i < call->num_args; ++i)
      put(key(first + device, i), bytes_of(call->argument_lists[device][i]));
  }
  constexpr size_t kMostResults = 256;
  std::vector<std::vector<PJRT_Buffer*>> inputs(static_cast<size_t>(hosts) * local);
  std::vector<std::array<PJRT_Buffer*, kMostResults>> outputs(inputs.size());
  std::vector<PJRT_Buffer* const*> input_lists;
  std::vector<PJRT_Buffer**> output_lists;
  for (int device = 0; device < hosts * local; ++device) {
    const bool is_own = device / local == host;
    for (size_t i = 0; !is_own && i < call->num_args; ++i)
      inputs[device].push_back(get(key(device, i), call->argument_lists[0][i], device));
    input_lists.push_back(is_own ? call->argument_lists[device - first] : inputs[device].data());
    output_lists.push_back(is_own ? call->output_lists[device - first] : outputs[device].data());
  }
  std::vector<PJRT_Event*> events(inputs.size());
  ask(real->PJRT_LoadedExecutable_Execute, [&](auto& all) {
    all.executable = call->executable;
    all.options = call->options;
    all.argument_lists = input_lists.data();
    all.num_devices = inputs.size();
    all.num_args = call->num_args;
    all.output_lists = output_lists.data();
    all.device_complete_events = events.data();
  });
  std::copy_n(events.begin() + first, local, call->device_complete_events);
  return nullptr;
}

PJRT_Api make_api() {
  void* const library = dlopen(setting("FAKE_PLUGIN").c_str(), RTLD_NOW);
  real = reinterpret_cast<const PJRT_Api* (*)()>(dlsym(library, "GetPjrtApi"))();
  PJRT_Api api = *real;
  api.PJRT_Client_Create = create;
  api.PJRT_Client_Compile = compile;
  api.PJRT_LoadedExecutable_Execute = execute;
  api.PJRT_Client_Destroy = [](auto* call) {
    hang_if("launch");
    return real->PJRT_Client_Destroy(call);
  };
  api.PJRT_Client_PlatformName = [](auto* call) -> PJRT_Error* {
    static const std::string name = setting("FAKE_PLATFORM");
    call->platform_name = name.data();
    call->platform_name_size = name.size();
    return nullptr;
  };
  api.PJRT_Client_ProcessIndex = [](auto* call) -> PJRT_Error* {
    call->process_index = host;
    return nullptr;
  };
  api.PJRT_DeviceDescription_ProcessIndex = [](auto* call) -> PJRT_Error* {
    const auto described = [&](auto& own) { own.device_description = call->device_description; };
    call->process_index = ask(real->PJRT_DeviceDescription_Id, described).id / devices_of_host();
    return nullptr;
  };
  api.PJRT_Device_MemoryStats = [](auto* call) -> PJRT_Error* {
    call->bytes_limit_is_set = !setting("FAKE_MEMORY").empty();
    if (call->bytes_limit_is_set) call->bytes_limit = std::stoll(setting("FAKE_MEMORY"));
    return nullptr;
  };
  api.PJRT_Client_BufferFromHostBuffer = [](auto* call) {
    std::string line = call->type == PJRT_Buffer_Type_U8 ? "upload uint8" : "upload other";
    for (size_t i = 0; i < call->num_dims; ++i) line += " " + std::to_string(call->dims[i]);
    note(line);
    return real->PJRT_Client_BufferFromHostBuffer(call);
  };
  api.PJRT_Executable_DeserializeAndLoad = [](auto* call) {
    if (has_trouble("load")) call->serialized_executable_size = 3;
    note("loaded");
    return real->PJRT_Executable_DeserializeAndLoad(call);
  };
  api.PJRT_Event_IsReady = [](auto* call) {
    return has_trouble("launch") ? nullptr : real->PJRT_Event_IsReady(call);
  };
  return api;
}

}  // namespace

extern "C" const PJRT_Api* GetPjrtApi() {
  static const PJRT_Api api = make_api();
  return &api;
}
