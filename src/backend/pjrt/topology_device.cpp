#include "backend/pjrt/topology_device.h"

#include "backend/pjrt/discovery.h"
#include "backend/pjrt/stablehlo.h"
#include "core/fail.h"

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

std::string find_missing_compiler(const std::string& device) {
#ifndef LOCKSTEP_HAS_PJRT
  return text("this build has no PJRT for the device {}; configure it with -DLOCKSTEP_WITH_PJRT=ON",
              device);
#endif
  const bool is_gpu = device == "cuda";
  const std::string remedy =
      text("run `pip install {}`", is_gpu ? "\"jax-cuda13-plugin[with-cuda]\"" : "libtpu");
  try {
    const std::string plugin = find_plugin(device);
    if (!is_gpu || !find_cuda_toolkit(plugin).empty()) return "";
    return "CUDA's ptxas and libdevice are not installed; " + remedy;
  } catch (const Error&) {
    return text("the PJRT plugin for {} is not installed; {}", device, remedy);
  }
}

}  // namespace

TopologyDevice::TopologyDevice(Topology topology)
    : topology_(std::move(topology)),
      missing_compiler_(find_missing_compiler(topology_.device())) {}

int64_t TopologyDevice::estimate_scratch_bytes(const Program& program) const {
  return estimate_xla_scratch_bytes(program, topology_.platform());
}

std::shared_ptr<Buffer> TopologyDevice::upload(Array /*value*/) { refuse_to_run(); }

std::unique_ptr<Executable> TopologyDevice::compile(const Program& program) {
  if (!missing_compiler_.empty())
    return std::make_unique<CompiledOnly>(estimate_scratch_bytes(program));
  if (!compiler_) compiler_ = open_offline_compiler(topology_);
  int64_t bytes = compiler_(program);
  for (int i = 0; i < count_of(program.graph.parameters); ++i) {
    bytes -= byte_size(program.graph.type(program.graph.parameters[i])) *
             (i < program.state_count ? 1 : program.most_steps);
  }
  return std::make_unique<CompiledOnly>(std::max<int64_t>(bytes, 0));
}

}  // namespace lockstep::pjrt
