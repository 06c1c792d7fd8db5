#include <cstdio>

#include "core/fail.h"
#include "fuzz/targets.h"

// One program holds every target, chosen by --target=NAME. libFuzzer passes over that flag.
namespace {

const lockstep::fuzz::Target* chosen = nullptr;

}  // namespace

extern "C" int LLVMFuzzerInitialize(const int* argc, char*** argv) {
  lockstep::set_warning_handler([](const std::string& /*message*/) {});
  std::vector<std::string> flags;
  using namespace lockstep::fuzz;
  for (const Target* target :
       {&kArrays, &kModel, &kVocabularies, &kSafetensors, &kCsv, &kRecords, &kCheckpoint}) {
    flags.push_back(lockstep::text("--target={}", target->name));
    if (std::find(*argv, *argv + *argc, flags.back()) != *argv + *argc) chosen = target;
  }
  if (chosen != nullptr) return 0;
  std::fprintf(stderr, "expected one of %s\n", lockstep::join(flags).c_str());
  std::exit(2);
}

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  try {
    chosen->read({data, size});
  } catch (const lockstep::Error&) {
    return 0;
  }
  return 0;
}

extern "C" size_t LLVMFuzzerCustomMutator(char* data, size_t size, size_t most, unsigned seed) {
  lockstep::fuzz::Random random(seed);
  const std::string bytes(data, size);
  const auto blindly = [&] { return lockstep::fuzz::mutate_bytes(bytes, random); };
  try {
    return (random() % 8 == 0 ? blindly() : chosen->mutate(bytes, random)).copy(data, most);
  } catch (const lockstep::Error&) {
    return blindly().copy(data, most);
  }
}
