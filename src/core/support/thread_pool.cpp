#include "core/support/thread_pool.h"

#include <gradfuse/detail/small_vector.h>

#include <algorithm>
#include <atomic>
#include <charconv>
#include <chrono>
#include <exception>
#include <system_error>
#include <vector>

#include "core/diagnostics.h"
#include "core/stop.h"
#include "platform/cores.h"
#include "platform/float_state.h"
#include "platform/mutex.h"
#include "platform/process.h"
#include "platform/threads.h"

namespace gradfuse::detail {
namespace {

constexpr int max_threads = 1024;
// How long an idle worker spins before it sleeps. Waking a sleeping thread takes tens of
// microseconds, which is longer than many kernels.
constexpr std::chrono::microseconds spin_time{500};
/// Keeps the threads' counters from sharing a line, even on processors whose lines have 128 bytes.
constexpr size_t cache_line = 128;

void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

/// Whether `done` came true within the spin time.
template <class Done>
bool spin_until(const Done& done) {
  const auto start = std::chrono::steady_clock::now();
  do {
    for (int i = 0; i < 256; ++i) {
      if (done()) return true;
      relax();
    }
    yield_core();  // In case the thread that is awaited needs this core.
  } while (std::chrono::steady_clock::now() - start < spin_time);
  return false;
}

/// Each thread starts on its own share of the tasks, so that it finds the same data in its cache in
/// kernel after kernel, and then helps with the other shares. The caller waits only for workers
/// that have joined the job, so one that is slow to wake delays nothing.
class Pool {
 public:
  const uint32_t generation = process_generation();

  bool try_run(int64_t tasks, int threads, const TaskRange& work, StopRelay* relay) {
    if (busy_.exchange(true, std::memory_order_acquire)) return false;
    threads_ = start_workers(threads);
    work_ = &work;
    callers_floats_ = float_state();
    chunk_ = std::max<int64_t>(tasks / threads_ / 8, 1);
    for (int thread = 0; thread < threads_; ++thread) {
      Share& share = shares_[static_cast<size_t>(thread)];
      share.next.store(tasks * thread / threads_, std::memory_order_relaxed);
      share.end = tasks * (thread + 1) / threads_;
    }
    callers_core_.store(current_core(), std::memory_order_relaxed);
    present_.store(open, std::memory_order_release);
    ++jobs_;
    if (sleepers_ > 0) jobs_.notify_all();

    take_part(0);
    present_ -= open;
    while (!spin_until([&] { return present_.load(std::memory_order_acquire) == 0; })) {
      if (relay) relay->poll_while_waiting();
    }
    busy_.store(false, std::memory_order_release);
    return true;
  }

 private:
  static constexpr uint32_t open = 1U << 31;

  struct alignas(cache_line) Share {
    std::atomic<int64_t> next;
    int64_t end = 0;
  };

  /// Returns how many threads there are to use.
  int start_workers(int threads) {
    if (workers_ + 1 >= threads) return threads;
    const int first = workers_ + 1;
    workers_ += start_background_threads(threads - first, [=, this](int i) { serve(first + i); });
    return workers_ + 1;
  }

  void take_part(int thread) {
    for (int turn = 0; turn < threads_; ++turn) {
      Share& share = shares_[static_cast<size_t>((thread + turn) % threads_)];
      while (share.next.load(std::memory_order_relaxed) < share.end) {
        const int64_t begin = share.next.fetch_add(chunk_, std::memory_order_relaxed);
        if (begin < share.end) (*work_)(begin, std::min(begin + chunk_, share.end), thread);
      }
    }
  }

  bool join() {
    for (uint32_t present = present_.load(); (present & open) != 0;) {
      if (present_.compare_exchange_weak(present, present + 1)) return true;
    }
    return false;
  }

  [[noreturn]] void serve(int thread) {
    while (true) {
      const uint32_t seen = jobs_.load();
      // The system may wake a worker on its waker's core and leave both there, most of all in a
      // virtual machine, where an idle core can look busy.
      if (const int core = current_core();
          core >= 0 && core == callers_core_.load(std::memory_order_relaxed))
        leave_core(core, thread + 1);
      if (join()) {
        set_float_state(callers_floats_);
        if (thread < threads_) take_part(thread);
        present_.fetch_sub(1, std::memory_order_release);
      }
      if (spin_until([&] { return jobs_.load(std::memory_order_relaxed) != seen; })) continue;
      ++sleepers_;
      jobs_.wait(seen);
      --sleepers_;
    }
  }

  std::atomic<bool> busy_ = false;
  int workers_ = 0;
  std::vector<Share> shares_ = std::vector<Share>(max_threads);

  alignas(cache_line) std::atomic<uint32_t> jobs_ = 0;
  std::atomic<uint32_t> present_ = 0;  // The workers in the job, plus `open` while more may join.
  std::atomic<int> sleepers_ = 0;
  std::atomic<int> callers_core_ = -1;
  const TaskRange* work_ = nullptr;
  /// The caller's floating-point settings. Workers adopt them, so that no result depends on which
  /// thread ran a task.
  FloatState callers_floats_ = 0;
  int threads_ = 0;
  int64_t chunk_ = 1;
};

/// The process's pool. A forked child has none of its parent's workers, so it makes a new one.
Pool& pool() {
  static constinit std::atomic<Pool*> current = nullptr;
  Pool* found = current.load(std::memory_order_acquire);
  if (found && found->generation == process_generation()) return *found;
  auto fresh = std::make_unique<Pool>();
  return current.compare_exchange_strong(found, fresh.get()) ? *fresh.release() : *found;
}

int initial_thread_count() {
  const std::string_view text = environment("GRADFUSE_NUM_THREADS");
  if (text.empty()) return std::min(usable_cores(), max_threads);
  int count = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), count);
  if (end != text.end() || error != std::errc() || count < 1 || count > max_threads) {
    fail("GRADFUSE_NUM_THREADS must be a number from 1 to {}, but got \"{}\"", max_threads, text);
  }
  return count;
}

void share_tasks(int64_t tasks, int threads, TaskRange work, StopRelay* relay) {
  const auto useful = static_cast<int>(std::min<int64_t>(tasks, threads));
  if (useful > 1 && pool().try_run(tasks, useful, work, relay)) return;
  if (tasks > 0) work(0, tasks, 0);
}

constinit std::atomic<int> chosen_count = 0;

}  // namespace

int thread_count() {
  if (const int count = chosen_count.load(std::memory_order_relaxed)) return count;
  int unset = 0;
  chosen_count.compare_exchange_strong(unset, initial_thread_count());
  return chosen_count;
}

void set_thread_count(int count) {
  if (count < 1 || count > max_threads) {
    fail("the count must be from 1 to {}, but got {}", max_threads, count);
  }
  chosen_count = count;
}

void parallel_for(int64_t tasks, int threads, TaskRange work) {
  share_tasks(tasks, threads, work, nullptr);
}

void parallel_try(int64_t tasks, int threads, FunctionRef<void(int64_t, int)> work) {
  struct Failure {
    int64_t task = INT64_MAX;
    std::exception_ptr error;
  };
  SmallVector<Failure, 16> failures;
  failures.resize(static_cast<size_t>(threads));
  StopRelay relay;
  const auto try_range = [&](int64_t task, int64_t end, int thread) {
    const StopRelay::Share share(relay);
    Failure& own = failures[static_cast<size_t>(thread)];
    try {
      for (; task < std::min(end, own.task); ++task) {
        poll_stop();
        work(task, thread);
      }
    } catch (...) {
      own = {task, std::current_exception()};
    }
  };
  share_tasks(tasks, threads, try_range, &relay);
  relay.raise_if_stopped();
  const Failure& first = *std::ranges::min_element(failures, {}, &Failure::task);
  if (first.error) std::rethrow_exception(first.error);
}

}  // namespace gradfuse::detail
