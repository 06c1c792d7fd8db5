#include "backend/pjrt/pjrt_device.h"

#include <future>
#include <map>
#include <mutex>
#include <thread>

#include "backend/pjrt/client/executable.h"
#include "backend/pjrt/client/loader.h"
#include "backend/pjrt/cudnn_attention.h"
#include "backend/pjrt/discovery.h"
#include "backend/pjrt/stablehlo.h"

namespace lockstep {
namespace pjrt {
namespace {

class PjrtDevice : public Device {
 public:
  PjrtDevice(std::string name, std::shared_ptr<const Client> client)
      : name_(std::move(name)), client_(std::move(client)), loader_(client_) {}

  std::string name() const override { return name_; }
  ReplicaLayout layout() const override { return client_->layout(); }
  // On a CPU a call is cheap, and XLA's loop only pays for steps of a few milliseconds.
  ExecutionBudget budget() const override {
    return name_ == "xla-cpu" ? ExecutionBudget{8 << 20, 3e9} : ExecutionBudget::for_accelerators();
  }
  int64_t memory_bytes() const override { return client_->memory_bytes(); }
  int64_t estimate_scratch_bytes(const Program& program) const override {
    return estimate_xla_scratch_bytes(program, client_->platform());
  }

  std::shared_ptr<Buffer> upload(Array value) override {
    return upload_parts(std::vector(layout().local, value));
  }

  std::shared_ptr<Buffer> upload_parts(std::vector<Array> parts) override {
    const auto buffer =
        std::make_shared<DeviceBuffer>(client_, Type{parts[0].dtype(), parts[0].shape()});
    std::vector<const void*> bytes;
    for (const Array& part : parts) bytes.push_back(part.bytes());
    buffer->copies = client_->upload(bytes, buffer->type);
    return buffer;
  }

  std::unique_ptr<Executable> compile(const Program& program) override {
    const auto load = [&](const Program& version) { return loader_.load(version); };
    const bool is_gpu = client_->platform() == Platform::Cuda;
    return is_gpu ? preferring_cudnn(program, false, load) : load(program);
  }

 private:
  std::string name_;
  std::shared_ptr<const Client> client_;
  Loader loader_;
};

// libtpu waits for the other hosts of its slice for ever, and nothing can cancel that.
std::shared_ptr<const Client> start_client(const std::string& plugin,
                                           const DeviceOptions& options) {
  if (platform_by_file_name(plugin) != Platform::Other && !options.hosts)
    return std::make_shared<Client>(plugin, options);
  std::packaged_task<std::shared_ptr<const Client>()> start(
      [plugin, options] { return std::make_shared<Client>(plugin, options); });
  auto started = start.get_future();
  std::thread(std::move(start)).detach();
  constexpr double kYear = 3e7;
  require(started.wait_for(std::chrono::duration<double>(
              std::min(options.timeout_seconds, kYear))) == std::future_status::ready,
          "the PJRT plugin {} did not start within {} seconds. It waits for every host of the job "
          "or slice, so start the same command on all of them, or raise the timeout",
          plugin, options.timeout_seconds);
  return started.get();
}

// A client takes an accelerator's memory for itself, so strategies that live together share one.
std::shared_ptr<const Client> shared_client(const std::string& plugin,
                                            const DeviceOptions& options) {
  static std::mutex mutex;
  static std::map<std::pair<std::string, int>, std::weak_ptr<const Client>> clients;
  const std::scoped_lock lock(mutex);
  std::weak_ptr<const Client>& known = clients[{plugin, options.replicas}];
  std::shared_ptr<const Client> client = known.lock();
  if (!client) known = client = start_client(plugin, options);
  return client;
}

}  // namespace
}  // namespace pjrt

std::shared_ptr<Device> make_pjrt_device(const std::string& name, const DeviceOptions& options) {
  require(name != "tpu" || !pjrt::find_tpu_chips().empty(),
          "no TPU was found on this machine's PCI bus. Run on the TPU VM itself, or choose another "
          "device");
  require(name != "cuda" || pjrt::has_nvidia_driver(),
          "no NVIDIA GPU was found: this machine has no /dev/nvidiactl. Install the driver, or "
          "choose another device");
  const std::string plugin = name.starts_with("pjrt:") ? name.substr(5) : pjrt::find_plugin(name);
  return std::make_shared<pjrt::PjrtDevice>(name, pjrt::shared_client(plugin, options));
}

}  // namespace lockstep
