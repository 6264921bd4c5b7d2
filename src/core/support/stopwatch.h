#pragma once

#include <atomic>
#include <chrono>

namespace gradfuse::detail {

class Timer {
 public:
  /// Since it was made.
  double seconds() const { return std::chrono::duration<double>(Clock::now() - start_).count(); }

 private:
  using Clock = std::chrono::steady_clock;

  Clock::time_point start_ = Clock::now();
};

/// Times a piece of work that runs many times, on any thread. Reading the clock costs a tenth of
/// the smallest operation. So work that was quick last time is timed only now and then, and its
/// other runs report the last measurement.
class Stopwatch {
 public:
  template <class Work>
  double time(const Work& work) {
    constexpr double quick = 4e-6;
    constexpr unsigned period = 61;
    static constinit thread_local unsigned runs = 0;
    const double last = last_.load(std::memory_order_relaxed);
    if (last > 0 && last < quick && ++runs % period != 0) {
      work();
      return last;
    }
    const Timer timer;
    work();
    const double seconds = timer.seconds();
    last_.store(seconds, std::memory_order_relaxed);
    return seconds;
  }

 private:
  std::atomic<double> last_ = 0;
};

}  // namespace gradfuse::detail
