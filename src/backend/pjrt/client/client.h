#pragma once

#include "backend/device.h"
#include "backend/pjrt/client/plugin.h"

namespace lockstep::pjrt {

/// A plugin's devices, as replicas. Those of each process have numbers in a row.
class Client {
 public:
  Client(const std::string& plugin_path, const DeviceOptions& options);

  const Plugin& plugin() const { return plugin_; }
  PJRT_Client* handle() const { return client_.get(); }
  bool is_cpu() const { return is_cpu_; }
  const ReplicaLayout& layout() const { return layout_; }
  const std::vector<int>& device_ids() const { return device_ids_; }
  double timeout_seconds() const { return timeout_seconds_; }

  /// To one of this process's replicas. The bytes may change once this returns.
  Owned<PJRT_Buffer> upload(const void* bytes, const Type& type, int replica) const {
    return transfer(bytes, type, replica, false);
  }
  /// As `upload`, for bytes that outlive the buffer unchanged. A CPU reads them where they are.
  Owned<PJRT_Buffer> lend(const void* bytes, const Type& type, int replica) const {
    return transfer(bytes, type, replica, is_cpu_);
  }
  Array download(PJRT_Buffer* buffer, const Type& type) const;

 private:
  void create(const std::string& plugin_path, const DeviceOptions& options);
  void choose_devices(int wanted);
  Owned<PJRT_Buffer> transfer(const void* bytes, const Type& type, int replica,
                              bool in_place) const;

  const Plugin& plugin_;
  std::shared_ptr<Hosts> hosts_;
  double timeout_seconds_;
  bool is_cpu_ = false;
  Owned<PJRT_Client> client_;
  ReplicaLayout layout_;
  std::vector<int> device_ids_;
  std::vector<PJRT_Device*> local_devices_;
};

int device_id(const Plugin& plugin, PJRT_DeviceDescription* description);

}  // namespace lockstep::pjrt
