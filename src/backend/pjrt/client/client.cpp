#include "backend/pjrt/client/client.h"

#include <chrono>
#include <filesystem>
#include <map>
#include <thread>

#include "backend/hosts.h"
#include "backend/launch.h"
#include "backend/pjrt/chips.h"

namespace lockstep::pjrt {
namespace {

PJRT_NamedValue named_integer(std::string_view name, int64_t value) {
  PJRT_NamedValue option = named_value(name, PJRT_NamedValue_kInt64);
  option.int64_value = value;
  return option;
}

/// Runs a key-value callback, out of which no exception may travel.
template <class Call, class Action>
PJRT_Error* answer(Call* call, const Action& action) {
  const auto refuse = [&](PJRT_Error_Code code, std::string_view message) {
    return (*call->callback_error)(code, message.data(), message.size());
  };
  try {
    const std::string key(call->key, call->key_size);
    const PJRT_Error_Code code = action(*static_cast<Hosts*>(call->user_arg), key);
    return code == PJRT_Error_Code{} ? nullptr : refuse(code, "no host has set the key " + key);
  } catch (const std::exception& error) {
    return refuse(PJRT_Error_Code_INTERNAL, error.what());
  }
}

template <class Call>
PJRT_Error* read_key(Call* call, double timeout_seconds, PJRT_Error_Code if_absent) {
  return answer(call, [&](Hosts& hosts, const std::string& key) {
    const std::optional<std::string> value = hosts.get(key, timeout_seconds);
    if (!value) return if_absent;
    call->value = new char[value->size() + 1];
    call->value_size = value->copy(call->value, value->size());
    call->value_deleter_callback = [](char* bytes) { delete[] bytes; };
    return PJRT_Error_Code{};
  });
}

void offer_key_value_store(PJRT_Client_Create_Args& arguments, Hosts* hosts) {
  arguments.kv_get_user_arg = arguments.kv_try_get_user_arg = arguments.kv_put_user_arg = hosts;
  arguments.kv_get_callback = [](PJRT_KeyValueGetCallback_Args* call) {
    return read_key(call, call->timeout_in_ms / 1e3, PJRT_Error_Code_DEADLINE_EXCEEDED);
  };
  arguments.kv_try_get_callback = [](PJRT_KeyValueTryGetCallback_Args* call) {
    return read_key(call, 0, PJRT_Error_Code_NOT_FOUND);
  };
  arguments.kv_put_callback = [](PJRT_KeyValuePutCallback_Args* call) {
    return answer(call, [&](Hosts& all, const std::string& key) {
      all.put(key, {call->value, call->value_size});
      return PJRT_Error_Code{};
    });
  };
}

PJRT_Buffer_Type buffer_type(DType dtype) {
  // In the order of the enum.
  constexpr std::array kTypes = {PJRT_Buffer_Type_PRED, PJRT_Buffer_Type_S8,   PJRT_Buffer_Type_U8,
                                 PJRT_Buffer_Type_S16,  PJRT_Buffer_Type_U16,  PJRT_Buffer_Type_S32,
                                 PJRT_Buffer_Type_U32,  PJRT_Buffer_Type_S64,  PJRT_Buffer_Type_U64,
                                 PJRT_Buffer_Type_F16,  PJRT_Buffer_Type_BF16, PJRT_Buffer_Type_F32,
                                 PJRT_Buffer_Type_F64};
  return kTypes[static_cast<int>(dtype)];
}

Platform platform_of(const Plugin& plugin, PJRT_Client* client) {
  const auto told = plugin.ask(&PJRT_Api::PJRT_Client_PlatformName,
                               &PJRT_Client_PlatformName_Args::client, client);
  const std::string_view name(told.platform_name, told.platform_name_size);
  if (name == "cpu") return Platform::Cpu;
  if (name == "cuda") return Platform::Cuda;
  return name == "tpu" ? Platform::Tpu : Platform::Other;
}

PJRT_DeviceDescription* description_of(const Plugin& plugin, PJRT_Device* device) {
  return plugin
      .ask(&PJRT_Api::PJRT_Device_GetDescription, &PJRT_Device_GetDescription_Args::device, device)
      .device_description;
}

/// Empty if the plugin does not tell.
std::string serialized_topology(const Plugin& plugin, PJRT_Client* client) try {
  const auto told = plugin.ask(&PJRT_Api::PJRT_TopologyDescription_Serialize,
                               &PJRT_TopologyDescription_Serialize_Args::topology,
                               plugin
                                   .ask(&PJRT_Api::PJRT_Client_TopologyDescription,
                                        &PJRT_Client_TopologyDescription_Args::client, client)
                                   .topology);
  const Owned<PJRT_SerializedTopology> owner(told.serialized_topology,
                                             told.serialized_topology_deleter);
  return {told.serialized_bytes, told.serialized_bytes_size};
} catch (const Error&) {
  return "";
}

}  // namespace

// The plugin steps through an array of these by its own struct's size, so they get no spare room.
PJRT_NamedValue named_value(std::string_view name, PJRT_NamedValue_Type type) {
  PJRT_NamedValue option{};
  option.struct_size = PJRT_NamedValue_STRUCT_SIZE;
  option.name = name.data();
  option.name_size = name.size();
  option.type = type;
  option.value_size = 1;
  return option;
}

Platform platform_by_file_name(const std::string& plugin_path) {
  const std::string name = std::filesystem::path(plugin_path).filename();
  if (name.find("cpu") != std::string::npos) return Platform::Cpu;
  return name.find("cuda") != std::string::npos ? Platform::Cuda : Platform::Other;
}

int device_id(const Plugin& plugin, PJRT_DeviceDescription* description) {
  return plugin
      .ask(&PJRT_Api::PJRT_DeviceDescription_Id,
           &PJRT_DeviceDescription_Id_Args::device_description, description)
      .id;
}

Client::Client(const std::string& plugin_path, const DeviceOptions& options)
    : plugin_(Plugin::load(plugin_path)),
      hosts_(options.hosts),
      timeout_seconds_(options.timeout_seconds) {
  create(plugin_path, options);
  platform_ = platform_of(plugin_, handle());
  choose_devices(options.replicas);
  expect_all_joined(read_launch(), layout_.hosts(), "the plugin " + plugin_path);
}

// Destroying a client waits for its devices.
Client::~Client() {
  if (is_stuck_) std::ignore = client_.release();
}

void Client::create(const std::string& plugin_path, const DeviceOptions& options) {
  Arguments<PJRT_Client_Create_Args> arguments;
  std::vector<PJRT_NamedValue> settings;
  std::vector<int64_t> visible;
  const Platform expected = platform_by_file_name(plugin_path);
  if (expected == Platform::Cpu)
    settings.push_back(named_integer("cpu_device_count", std::max(options.replicas, 1)));
  if (expected == Platform::Cuda && hosts_) {
    settings = {named_integer("node_id", hosts_->index()),
                named_integer("num_nodes", hosts_->count())};
    offer_key_value_store(arguments, hosts_.get());
    visible = own_gpus(read_launch(), options.replicas);
  }
  if (expected == Platform::Cuda) {
    settings.emplace_back(named_value("memory_fraction", PJRT_NamedValue_kFloat)).float_value =
        static_cast<float>(kGpuMemoryShare);
  }
  if (!visible.empty()) {
    PJRT_NamedValue& list = settings.emplace_back(named_integer("visible_devices", 0));
    list.type = PJRT_NamedValue_kInt64List;
    list.int64_array_value = visible.data();
    list.value_size = visible.size();
  }
  arguments.create_options = settings.data();
  arguments.num_options = settings.size();
  plugin_.call(&PJRT_Api::PJRT_Client_Create, arguments);
  client_ = plugin_.own(arguments.client, &PJRT_Api::PJRT_Client_Destroy,
                        &PJRT_Client_Destroy_Args::client);
}

void Client::choose_devices(int wanted) {
  const auto listed =
      plugin_.ask(&PJRT_Api::PJRT_Client_Devices, &PJRT_Client_Devices_Args::client, handle());
  std::map<int, std::map<int, PJRT_Device*>> by_process;
  for (PJRT_Device* const device : std::span(listed.devices, listed.num_devices)) {
    PJRT_DeviceDescription* const description = description_of(plugin_, device);
    const int process =
        plugin_
            .ask(&PJRT_Api::PJRT_DeviceDescription_ProcessIndex,
                 &PJRT_DeviceDescription_ProcessIndex_Args::device_description, description)
            .process_index;
    by_process[process][device_id(plugin_, description)] = device;
  }
  const int own = plugin_
                      .ask(&PJRT_Api::PJRT_Client_ProcessIndex,
                           &PJRT_Client_ProcessIndex_Args::client, handle())
                      .process_index;
  layout_.local = wanted > 0 ? wanted : std::max(count_of(by_process[own]), 1);
  for (const auto& [process, devices] : by_process) {
    require(count_of(devices) >= layout_.local,
            "{} replicas were asked for, but process {} has {} devices", layout_.local, process,
            devices.size());
    if (process == own) layout_.first = count_of(device_ids_);
    for (auto device = devices.begin(); device != std::next(devices.begin(), layout_.local);
         ++device) {
      device_ids_.push_back(device->first);
      if (process == own) local_devices_.push_back(device->second);
    }
  }
  layout_.total = count_of(device_ids_);
}

int64_t Client::memory_bytes() const try {
  int64_t least = INT64_MAX;
  for (PJRT_Device* const device : local_devices_) {
    const auto told = plugin_.ask(&PJRT_Api::PJRT_Device_MemoryStats,
                                  &PJRT_Device_MemoryStats_Args::device, device);
    least = std::min(least, told.bytes_limit_is_set ? told.bytes_limit : 0);
  }
  return least;
} catch (const Error&) {
  return 0;
}

// XLA's CPU plugin names no version, so the file's size and time stand for one.
std::string Client::describe_target() const {
  const auto version = plugin_.ask(&PJRT_Api::PJRT_Client_PlatformVersion,
                                   &PJRT_Client_PlatformVersion_Args::client, handle());
  const auto kind = plugin_.ask(&PJRT_Api::PJRT_DeviceDescription_Kind,
                                &PJRT_DeviceDescription_Kind_Args::device_description,
                                description_of(plugin_, local_devices_.front()));
  std::error_code ignored;
  return text("{} {} {}\n{}\n{}\n{} {} {}\n{}", plugin_.version(),
              std::filesystem::file_size(plugin_.path(), ignored),
              std::filesystem::last_write_time(plugin_.path(), ignored).time_since_epoch().count(),
              std::string_view(version.platform_version, version.platform_version_size),
              std::string_view(kind.device_kind, kind.device_kind_size), layout_.total,
              layout_.local, layout_.first, serialized_topology(plugin_, handle()));
}

// To a plugin, 0 means none.
int Client::next_launch_id(uint32_t program_checksum) const {
  return static_cast<int>((program_checksum + launches_++) % INT32_MAX) + 1;
}

// A program waits for the other hosts on the device, where nothing times out.
void Client::wait_for_launch(PJRT_Event* done) const {
  const auto deadline =
      std::chrono::steady_clock::now() + std::chrono::duration<double>(timeout_seconds_);
  while (
      layout_.hosts() > 1 &&
      !plugin_.ask(&PJRT_Api::PJRT_Event_IsReady, &PJRT_Event_IsReady_Args::event, done).is_ready) {
    if (std::chrono::steady_clock::now() > deadline) {
      is_stuck_ = true;
      fail("the device did not finish within {} seconds; another host may have died or frozen",
           timeout_seconds_);
    }
    std::this_thread::sleep_for(std::chrono::microseconds(50));
  }
  plugin_.await(done);
}

Client::Transfer Client::transfer(const void* bytes, const Type& type, int replica,
                                  PJRT_HostBufferSemantics semantics) const {
  Arguments<PJRT_Client_BufferFromHostBuffer_Args> arguments;
  arguments.client = handle();
  arguments.data = bytes;
  arguments.type = buffer_type(type.dtype);
  arguments.dims = type.shape.data();
  arguments.num_dims = type.shape.size();
  arguments.host_buffer_semantics = semantics;
  arguments.device = local_devices_[replica];
  plugin_.call(&PJRT_Api::PJRT_Client_BufferFromHostBuffer, arguments);
  return {plugin_.own(arguments.buffer), plugin_.own(arguments.done_with_host_buffer)};
}

std::vector<Owned<PJRT_Buffer>> Client::upload(const std::vector<const void*>& bytes,
                                               const Type& type) const {
  std::vector<Transfer> transfers;
  std::exception_ptr error;
  const auto noting_errors = [&](const auto& action) {
    try {
      action();
    } catch (const Error&) {
      if (!error) error = std::current_exception();
    }
  };
  // Whatever fails, no transfer may still read the bytes afterwards.
  noting_errors([&] {
    for (int replica = 0; replica < layout_.local; ++replica) {
      transfers.push_back(transfer(bytes[replica], type, replica,
                                   PJRT_HostBufferSemantics_kImmutableUntilTransferCompletes));
    }
  });
  std::vector<Owned<PJRT_Buffer>> buffers;
  for (Transfer& started : transfers) {
    noting_errors([&] { plugin_.await(started.done_with_bytes.get()); });
    buffers.push_back(std::move(started.buffer));
  }
  if (error) std::rethrow_exception(error);
  return buffers;
}

Owned<PJRT_Buffer> Client::lend(const Array& array, int replica) const {
  const Type type{array.dtype(), array.shape()};
  if (platform_ != Platform::Cpu) {
    Transfer started = transfer(array.bytes(), type, replica,
                                PJRT_HostBufferSemantics_kImmutableUntilTransferCompletes);
    plugin_.keep_until(started.done_with_bytes.get(), array);
    return std::move(started.buffer);
  }
  Transfer started =
      transfer(array.bytes(), type, replica, PJRT_HostBufferSemantics_kImmutableZeroCopy);
  // A plugin that must copy does so in the background, and the bytes may go as soon as the buffer.
  plugin_.await(plugin_
                    .own(plugin_
                             .ask(&PJRT_Api::PJRT_Buffer_ReadyEvent,
                                  &PJRT_Buffer_ReadyEvent_Args::buffer, started.buffer.get())
                             .event)
                    .get());
  return std::move(started.buffer);
}

Owned<PJRT_Buffer> Client::allocate(const Type& type, int replica) const try {
  Arguments<PJRT_Client_CreateUninitializedBuffer_Args> arguments;
  arguments.client = handle();
  arguments.shape_dims = type.shape.data();
  arguments.shape_num_dims = type.shape.size();
  arguments.shape_element_type = buffer_type(type.dtype);
  arguments.device = local_devices_[replica];
  plugin_.call(&PJRT_Api::PJRT_Client_CreateUninitializedBuffer, arguments);
  return plugin_.own(arguments.buffer);
} catch (const Error&) {
  const Array zeros = Array::zeros(type.shape, type.dtype);
  return transfer(zeros.bytes(), type, replica, PJRT_HostBufferSemantics_kImmutableOnlyDuringCall)
      .buffer;
}

Array Client::download(PJRT_Buffer* buffer, const Type& type) const {
  // Without a layout, a TPU would return its own tiled one.
  std::vector<int64_t> minor_to_major;
  for (int axis = type.shape.rank() - 1; axis >= 0; --axis) minor_to_major.push_back(axis);
  Arguments<PJRT_Buffer_MemoryLayout> row_major;
  row_major.type = PJRT_Buffer_MemoryLayout_Type_Tiled;
  row_major.tiled = {PJRT_Buffer_MemoryLayout_Tiled_STRUCT_SIZE,
                     nullptr,
                     minor_to_major.data(),
                     minor_to_major.size(),
                     nullptr,
                     nullptr,
                     0};

  Array array = Array::uninitialized(type.shape, type.dtype);
  Arguments<PJRT_Buffer_ToHostBuffer_Args> arguments;
  arguments.src = buffer;
  arguments.host_layout = &row_major;
  arguments.dst = array.bytes();
  arguments.dst_size = array.byte_size();
  plugin_.call(&PJRT_Api::PJRT_Buffer_ToHostBuffer, arguments);
  plugin_.await(plugin_.own(arguments.event).get());
  return array;
}

}  // namespace lockstep::pjrt
