#include "backend/pjrt/pjrt_device.h"

#include <map>
#include <mutex>

#include "backend/pjrt/client/executable.h"
#include "backend/pjrt/discovery.h"

namespace lockstep {
namespace pjrt {
namespace {

class PjrtDevice : public Device {
 public:
  PjrtDevice(std::string name, std::shared_ptr<const Client> client)
      : name_(std::move(name)), client_(std::move(client)) {}

  std::string name() const override { return name_; }
  ReplicaLayout layout() const override { return client_->layout(); }
  // On a CPU a call is cheap, and XLA's loop only pays for steps of a few milliseconds.
  ExecutionBudget budget() const override {
    return name_ == "xla-cpu" ? ExecutionBudget{8 << 20, 3e9} : ExecutionBudget::for_accelerators();
  }

  std::shared_ptr<Buffer> upload(Array value) override {
    return upload_parts(std::vector(layout().local, value));
  }

  std::shared_ptr<Buffer> upload_parts(std::vector<Array> parts) override {
    const auto buffer =
        std::make_shared<DeviceBuffer>(client_, Type{parts[0].dtype(), parts[0].shape()});
    for (int replica = 0; replica < layout().local; ++replica)
      buffer->copies.push_back(client_->upload(parts[replica].bytes(), buffer->type, replica));
    return buffer;
  }

  std::unique_ptr<Executable> compile(const Program& program) override {
    return compile_and_load(client_, program);
  }

 private:
  std::string name_;
  std::shared_ptr<const Client> client_;
};

// A client takes an accelerator's memory for itself, so strategies that live together share one.
std::shared_ptr<const Client> shared_client(const std::string& plugin,
                                            const DeviceOptions& options) {
  static std::mutex mutex;
  static std::map<std::pair<std::string, int>, std::weak_ptr<const Client>> clients;
  const std::scoped_lock lock(mutex);
  std::weak_ptr<const Client>& known = clients[{plugin, options.replicas}];
  std::shared_ptr<const Client> client = known.lock();
  if (!client) known = client = std::make_shared<Client>(plugin, options);
  return client;
}

}  // namespace
}  // namespace pjrt

std::shared_ptr<Device> make_pjrt_device(const std::string& name, const DeviceOptions& options) {
  const bool needs_hardware = options.topology.empty();
  require(name != "tpu" || !needs_hardware || !pjrt::find_tpu_chips().empty(),
          "no TPU was found on this machine's PCI bus. Run on the TPU VM itself, or choose another "
          "device");
  require(name != "cuda" || pjrt::has_nvidia_driver(),
          "no NVIDIA GPU was found: this machine has no /dev/nvidiactl. Install the driver, or "
          "choose another device");
  const std::string plugin = name.starts_with("pjrt:") ? name.substr(5) : pjrt::find_plugin(name);
  if (!needs_hardware) return pjrt::make_topology_device(plugin, options.topology);
  return std::make_shared<pjrt::PjrtDevice>(name, pjrt::shared_client(plugin, options));
}

}  // namespace lockstep
