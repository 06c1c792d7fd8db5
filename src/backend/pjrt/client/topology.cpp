#include "backend/pjrt/client/compilation.h"
#include "backend/pjrt/client/executable.h"

namespace lockstep::pjrt {
namespace {

[[noreturn]] void refuse_to_run() {
  fail("a strategy with a topology only compiles; it has no device to run on");
}

class CompiledOnly : public Executable {
 public:
  explicit CompiledOnly(int64_t scratch_bytes) : scratch_bytes_(scratch_bytes) {}

  Outcome run(std::span<Buffer* const> /*state*/, const Feeds& /*feeds*/,
              const std::function<void()>& /*meanwhile*/) override {
    refuse_to_run();
  }
  int64_t scratch_bytes() const override { return scratch_bytes_; }

 private:
  int64_t scratch_bytes_;
};

class TopologyDevice : public Device {
 public:
  TopologyDevice(const std::string& plugin_path, std::string topology)
      : plugin_(Plugin::load(plugin_path)), name_(std::move(topology)) {
    Arguments<PJRT_TopologyDescription_Create_Args> arguments;
    arguments.topology_name = name_.data();
    arguments.topology_name_size = name_.size();
    with_context(text("topology \"{}\"", name_),
                 [&] { plugin_.call(&PJRT_Api::PJRT_TopologyDescription_Create, arguments); });
    topology_ = plugin_.own(arguments.topology, &PJRT_Api::PJRT_TopologyDescription_Destroy,
                            &PJRT_TopologyDescription_Destroy_Args::topology);
    const auto listed = plugin_.ask(&PJRT_Api::PJRT_TopologyDescription_GetDeviceDescriptions,
                                    &PJRT_TopologyDescription_GetDeviceDescriptions_Args::topology,
                                    topology_.get());
    for (PJRT_DeviceDescription* const description :
         std::span(listed.descriptions, listed.num_descriptions))
      device_ids_.push_back(device_id(plugin_, description));
  }

  std::string name() const override { return "tpu " + name_; }
  ReplicaLayout layout() const override {
    return {count_of(device_ids_), count_of(device_ids_), 0};
  }
  ExecutionBudget budget() const override { return ExecutionBudget::for_accelerators(); }
  std::shared_ptr<Buffer> upload(Array /*value*/) override { refuse_to_run(); }

  std::unique_ptr<Executable> compile(const Program& program) override {
    Compilation compilation(program, device_ids_, Platform::Tpu);
    Arguments<PJRT_Compile_Args> arguments;
    arguments.topology = topology_.get();
    compilation.run(plugin_, &PJRT_Api::PJRT_Compile, arguments);
    return std::make_unique<CompiledOnly>(take_scratch_bytes(plugin_, arguments.executable));
  }

 private:
  const Plugin& plugin_;
  std::string name_;
  Owned<PJRT_TopologyDescription> topology_;
  std::vector<int> device_ids_;
};

}  // namespace

std::shared_ptr<Device> make_topology_device(const std::string& plugin_path,
                                             const std::string& topology) {
  return std::make_shared<TopologyDevice>(plugin_path, topology);
}

}  // namespace lockstep::pjrt
