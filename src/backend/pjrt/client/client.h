#pragma once

#include <atomic>

#include "backend/device.h"
#include "backend/pjrt/client/plugin.h"
#include "backend/pjrt/platform.h"

namespace lockstep::pjrt {

/// A plugin's devices, as replicas. Those of each process have numbers in a row.
class Client {
 public:
  Client(const std::string& plugin_path, const DeviceOptions& options);
  ~Client();
  Client(const Client&) = delete;
  Client& operator=(const Client&) = delete;

  const Plugin& plugin() const { return plugin_; }
  PJRT_Client* handle() const { return client_.get(); }
  Platform platform() const { return platform_; }
  const ReplicaLayout& layout() const { return layout_; }
  const std::vector<int>& device_ids() const { return device_ids_; }
  /// What a replica's programs may allocate. 0 if the plugin does not tell.
  int64_t memory_bytes() const;
  /// The plugin's version and the devices, as far as they decide what a program compiles to.
  std::string describe_target() const;

  /// Equal on all hosts as long as they launch the same programs in the same order.
  int next_launch_id(uint32_t program_checksum) const;
  /// With several hosts, throws once the timeout has passed.
  void wait_for_launch(PJRT_Event* done) const;

  /// To each of this process's replicas, all at once. The bytes may change once this returns.
  std::vector<Owned<PJRT_Buffer>> upload(const std::vector<const void*>& bytes,
                                         const Type& type) const;
  /// Starts to bring an array to one replica. It must outlive the buffer unchanged, since a CPU
  /// reads it where it is.
  Owned<PJRT_Buffer> lend(const Array& array, int replica) const;
  /// A buffer whose values do not matter.
  Owned<PJRT_Buffer> allocate(const Type& type, int replica) const;
  Array download(PJRT_Buffer* buffer, const Type& type) const;

 private:
  void create(const std::string& plugin_path, const DeviceOptions& options);
  void choose_devices(int wanted);
  struct Transfer {
    Owned<PJRT_Buffer> buffer;
    Owned<PJRT_Event> done_with_bytes;
  };
  Transfer transfer(const void* bytes, const Type& type, int replica,
                    PJRT_HostBufferSemantics semantics) const;

  const Plugin& plugin_;
  std::shared_ptr<Hosts> hosts_;
  double timeout_seconds_;
  Platform platform_ = Platform::Other;
  mutable std::atomic<uint32_t> launches_ = 0;
  mutable std::atomic<bool> is_stuck_ = false;
  Owned<PJRT_Client> client_;
  ReplicaLayout layout_;
  std::vector<int> device_ids_;
  std::vector<PJRT_Device*> local_devices_;
};

/// An option of one item, whose value is still to be set.
PJRT_NamedValue named_value(std::string_view name, PJRT_NamedValue_Type type);
int device_id(const Plugin& plugin, PJRT_DeviceDescription* description);
/// As far as the name of a plugin's file tells, which is all that is known before it has a client.
Platform platform_by_file_name(const std::string& plugin_path);

}  // namespace lockstep::pjrt
