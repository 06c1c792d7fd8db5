#include "backend/pjrt/client/loader.h"

#include "core/environment.h"
#include "graph/trace.h"
#include "io/crc32c.h"
#include "lockstep/ops.h"

namespace lockstep::pjrt {
namespace {

constexpr int kChecksumBits = 32;

Program tally_program() {
  Program program;
  program.graph =
      trace_function({{DType::Int32, {kChecksumBits + 1}}}, [](const TensorList& votes) {
        return TensorList{zeros({}, DType::Int32), zeros({}), emit(Op::AllReduce, votes)};
      });
  program.split_feeds = {true};
  return program;
}

}  // namespace

// On a CPU the plugin serves as a check, and should leave nothing behind unasked.
Loader::Loader(std::shared_ptr<const Client> client)
    : client_(std::move(client)),
      plugin_(client_->plugin()),
      cache_(CompileCache::from_environment(client_->platform() != Platform::Cpu)) {}

std::unique_ptr<Executable> Loader::load(const Program& program) {
  Compilation compilation(program, client_->device_ids(), client_->platform());
  const uint32_t checksum = crc32c(compilation.code());
  std::string key;
  Owned<PJRT_LoadedExecutable> loaded;
  if (cache_) {
    for (const std::string& part :
         {client_->describe_target(), environment_value("XLA_FLAGS"),
          environment_value("LIBTPU_INIT_ARGS"), compilation.options(), compilation.code()})
      key += text("{}:{}", part.size(), part);
    loaded = find(key);
  }
  // Hosts share the work of compiling for GPUs, so one that compiled alone would wait for ever.
  if (!is_found_everywhere(loaded != nullptr, checksum)) {
    loaded.reset();
    loaded = compile(compilation);
    if (cache_) store(key, loaded.get());
  }
  return make_executable(client_, program, std::move(loaded), checksum);
}

Owned<PJRT_LoadedExecutable> Loader::own(PJRT_LoadedExecutable* loaded) const {
  return plugin_.own(loaded, &PJRT_Api::PJRT_LoadedExecutable_Destroy,
                     &PJRT_LoadedExecutable_Destroy_Args::executable);
}

Owned<PJRT_LoadedExecutable> Loader::compile(Compilation& compilation) const {
  Arguments<PJRT_Client_Compile_Args> arguments;
  arguments.client = client_->handle();
  compilation.run(plugin_, &PJRT_Api::PJRT_Client_Compile, arguments);
  return own(arguments.executable);
}

Owned<PJRT_LoadedExecutable> Loader::find(const std::string& key) const try {
  const std::optional<std::string> bytes = cache_ ? cache_->find(key) : std::nullopt;
  if (!bytes) return nullptr;
  Arguments<PJRT_Executable_DeserializeAndLoad_Args> arguments;
  arguments.client = client_->handle();
  arguments.serialized_executable = bytes->data();
  arguments.serialized_executable_size = bytes->size();
  plugin_.call(&PJRT_Api::PJRT_Executable_DeserializeAndLoad, arguments);
  return own(arguments.loaded_executable);
} catch (const Error&) {
  return nullptr;
}

void Loader::store(const std::string& key, PJRT_LoadedExecutable* loaded) const try {
  const Owned<PJRT_Executable> executable =
      plugin_.own(plugin_
                      .ask(&PJRT_Api::PJRT_LoadedExecutable_GetExecutable,
                           &PJRT_LoadedExecutable_GetExecutable_Args::loaded_executable, loaded)
                      .executable,
                  &PJRT_Api::PJRT_Executable_Destroy, &PJRT_Executable_Destroy_Args::executable);
  const auto told = plugin_.ask(&PJRT_Api::PJRT_Executable_Serialize,
                                &PJRT_Executable_Serialize_Args::executable, executable.get());
  const Owned<PJRT_SerializedExecutable> owner(told.serialized_executable,
                                               told.serialized_executable_deleter);
  if (cache_) cache_->store(key, {told.serialized_bytes, told.serialized_bytes_size});
} catch (const Error& error) {
  static std::once_flag warned;
  std::call_once(warned, [&] { warn(text("a compiled program is not cached: {}", error.what())); });
}

bool Loader::is_found_everywhere(bool is_found, uint32_t checksum) {
  const ReplicaLayout& layout = client_->layout();
  if (layout.hosts() == 1) return is_found;
  std::call_once(has_tally_, [&] {
    const Program program = tally_program();
    Compilation compilation(program, client_->device_ids(), client_->platform());
    tally_ = make_executable(client_, program, compile(compilation), 0);
  });
  std::vector<int32_t> votes;
  for (int replica = 0; replica < layout.local; ++replica) {
    for (unsigned bit = 0; bit < kChecksumBits; ++bit)
      votes.push_back(static_cast<int32_t>((checksum >> bit) & 1U));
    votes.push_back(is_found ? 1 : 0);
  }
  const std::vector<int32_t> sums = tally_->run({}, *tally_->stage({Array(votes)}, 1), {})
                                        .outputs[0]
                                        ->download()
                                        .to_vector<int32_t>();
  for (int bit = 0; bit < kChecksumBits; ++bit) {
    require(sums[bit] == votes[bit] * layout.total,
            "the hosts are about to run different programs. Give each the same model, options and "
            "shapes of data");
  }
  return sums.back() == layout.total;
}

}  // namespace lockstep::pjrt
