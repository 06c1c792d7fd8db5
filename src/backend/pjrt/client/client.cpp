#include "backend/pjrt/client/client.h"

#include <deque>
#include <map>

#include "backend/hosts.h"

namespace lockstep::pjrt {
namespace {

/// The plugin steps through this array by its own struct's size, so these get no spare room.
PJRT_NamedValue named_integer(std::string_view name, int64_t value) {
  PJRT_NamedValue option{};
  option.struct_size = PJRT_NamedValue_STRUCT_SIZE;
  option.name = name.data();
  option.name_size = name.size();
  option.type = PJRT_NamedValue_kInt64;
  option.int64_value = value;
  option.value_size = 1;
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

}  // namespace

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
  create(plugin_path.substr(plugin_path.rfind('/') + 1), options);
  choose_devices(options.replicas);
  require(!hosts_ || layout_.hosts() == hosts_->count(),
          "{} processes were started, but the plugin {} joined {} of them; it may serve one "
          "process only",
          hosts_ ? hosts_->count() : 1, plugin_path, layout_.hosts());
}

void Client::create(const std::string& library, const DeviceOptions& options) {
  Arguments<PJRT_Client_Create_Args> arguments;
  std::vector<PJRT_NamedValue> settings;
  std::vector<int64_t> visible;
  is_cpu_ = library.find("cpu") != std::string::npos;
  if (is_cpu_) settings.push_back(named_integer("cpu_device_count", std::max(options.replicas, 1)));
  if (library.find("cuda") != std::string::npos && hosts_) {
    settings = {named_integer("node_id", hosts_->index()),
                named_integer("num_nodes", hosts_->count())};
    offer_key_value_store(arguments, hosts_.get());
    // Processes that share a machine each take their own GPUs.
    for (int i = 0, each = std::max(options.replicas, 1);
         hosts_->count_on_machine() > 1 && i < each; ++i)
      visible.push_back(hosts_->index_on_machine() * each + i);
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
    PJRT_DeviceDescription* const description =
        plugin_
            .ask(&PJRT_Api::PJRT_Device_GetDescription, &PJRT_Device_GetDescription_Args::device,
                 device)
            .device_description;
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

Owned<PJRT_Buffer> Client::transfer(const void* bytes, const Type& type, int replica,
                                    bool in_place) const {
  Arguments<PJRT_Client_BufferFromHostBuffer_Args> arguments;
  arguments.client = handle();
  arguments.data = bytes;
  arguments.type = buffer_type(type.dtype);
  arguments.dims = type.shape.data();
  arguments.num_dims = type.shape.size();
  arguments.host_buffer_semantics = in_place ? PJRT_HostBufferSemantics_kImmutableZeroCopy
                                             : PJRT_HostBufferSemantics_kImmutableOnlyDuringCall;
  arguments.device = local_devices_[replica];
  plugin_.call(&PJRT_Api::PJRT_Client_BufferFromHostBuffer, arguments);
  Owned<PJRT_Buffer> buffer = plugin_.own(arguments.buffer);
  const Owned<PJRT_Event> released = plugin_.own(arguments.done_with_host_buffer);
  if (!in_place) {
    plugin_.await(released.get());
    return buffer;
  }
  // A plugin that must copy does so in the background, and the bytes may go as soon as the buffer.
  plugin_.await(plugin_
                    .own(plugin_
                             .ask(&PJRT_Api::PJRT_Buffer_ReadyEvent,
                                  &PJRT_Buffer_ReadyEvent_Args::buffer, buffer.get())
                             .event)
                    .get());
  return buffer;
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
