#include "backend/cpu/threads/thread_pool.h"

#if defined(__x86_64__)
#include <xmmintrin.h>
#elif defined(__aarch64__)
#include <fpu_control.h>
#endif

#include "core/fail.h"

namespace lockstep::cpu {

#if defined(__x86_64__)
FlushDenormals::FlushDenormals() : previous_(_mm_getcsr()) {
  constexpr unsigned kFlushInputsAndResults = 0x8040;
  _mm_setcsr(previous_ | kFlushInputsAndResults);
}
FlushDenormals::~FlushDenormals() { _mm_setcsr(previous_); }
#elif defined(__aarch64__)
FlushDenormals::FlushDenormals() {
  constexpr unsigned kFlushInputsAndResults = 1U << 24U;
  _FPU_GETCW(previous_);
  _FPU_SETCW(previous_ | kFlushInputsAndResults);
}
FlushDenormals::~FlushDenormals() { _FPU_SETCW(previous_); }
#else
FlushDenormals::FlushDenormals() = default;
FlushDenormals::~FlushDenormals() = default;
#endif

ThreadPool::ThreadPool(int threads, std::span<const Processors> places) : team_(threads) {
  try {
    for (int member = 1; member < threads; ++member) {
      members_.emplace_back([this, member] {
        const FlushDenormals flush;
        team_.serve(member);
      });
      if (!places.empty()) bind_thread(members_.back(), places[member]);
    }
  } catch (const std::system_error& error) {
    stop();
    fail("could not start {} threads: {}", threads, error.what());
  }
}

ThreadPool::~ThreadPool() { stop(); }

void ThreadPool::stop() {
  team_.close();
  for (std::thread& member : members_) member.join();
}

}  // namespace lockstep::cpu
