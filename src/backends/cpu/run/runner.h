#pragma once

#include <deque>

#include "backends/cpu/plan/addressing.h"
#include "backends/cpu/run/loaded_plan.h"

namespace gradfuse::detail::cpu {

/// Runs a nested step at one set of sizes. Making one may allocate, and running it does not.
class Runner {
 public:
  virtual ~Runner() = default;

  /// The scratch memory that it needs, which `place` then gives it. Other steps use the same
  /// memory, so nothing in it lasts from one run to the next.
  virtual int64_t bytes() const { return 0; }
  virtual void place(std::byte* /*memory*/) {}
  /// Takes the step's pointers. It counts the kernels of its bodies in `tallies`, unless that is
  /// null.
  virtual void run(void* const* pointers, Tally* tallies) = 0;
};

using HostArguments = StepArguments<void*, int64_t>;

/// What a runner is made from. All of it outlives the runner.
struct RunnerSource {
  const std::deque<LoadedPlan>& bodies;
  /// The values of the step's sizes.
  const int64_t* sizes;
  int threads;
};

// One for each kind of nested step.
std::unique_ptr<Runner> make_runner(const Branch& branch, const RunnerSource& source);
std::unique_ptr<Runner> make_runner(const SizedStep& step, const RunnerSource& source);
std::unique_ptr<Runner> make_runner(const Loop& loop, const RunnerSource& source);
std::unique_ptr<Runner> make_runner(const StripsStep& loop, const RunnerSource& source);
std::unique_ptr<Runner> make_runner(const SplitScan& scan, const RunnerSource& source);
std::unique_ptr<Runner> make_runner(const ClosedCall& call, const RunnerSource& source);

}  // namespace gradfuse::detail::cpu
