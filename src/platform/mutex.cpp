#include "platform/mutex.h"

#include <pthread.h>

#include <thread>

namespace gradfuse::detail {
namespace {

// The number of guards, plus `forking` during a fork. A fork starts only at zero and never holds
// up a thread before that, so guards may nest and may wait for each other.
constexpr int64_t forking = int64_t{1} << 62;
constinit std::atomic<int64_t> guards = 0;
constinit std::atomic<uint32_t> generation = 1;

void before_fork() {
  for (int64_t none = 0; !guards.compare_exchange_weak(none, forking); none = 0) {
    std::this_thread::yield();
  }
}

void after_fork_in_parent() { guards -= forking; }

void after_fork_in_child() {
  guards = 0;
  ++generation;
}

[[maybe_unused]] const int registered =
    pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);

}  // namespace

ForkGuard::ForkGuard() {
  if (guards.fetch_add(1, std::memory_order_acquire) < forking) return;
  while (guards.load(std::memory_order_acquire) >= forking) std::this_thread::yield();
}

ForkGuard::~ForkGuard() { guards.fetch_sub(1, std::memory_order_release); }

uint32_t process_generation() { return generation.load(std::memory_order_relaxed); }

}  // namespace gradfuse::detail
