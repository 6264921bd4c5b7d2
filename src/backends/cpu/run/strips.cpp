#include <cstring>
#include <numeric>

#include "backends/cpu/run/runner.h"
#include "core/support/stopwatch.h"
#include "core/support/thread_pool.h"

namespace gradfuse::detail::cpu {
namespace {

/// Runs a loop over strips on several threads, each with memory of its own. A task is one strip or,
/// if the loop has sums, all the strips that add to one partial sum.
class StripsRunner final : public Runner {
 public:
  StripsRunner(const StripsStep& loop, const RunnerSource& source)
      : loop_(loop), body_(source.bodies[0]), sizes_(source.sizes) {
    const HostArguments arguments{nullptr, sizes_};
    strips_ = arguments.strip_count(loop);
    tasks_ = loop.partial_sums > 0 ? loop.partial_sums : strips_;
    workers_.resize(
        static_cast<size_t>(std::clamp<int64_t>(tasks_, 1, loop.in_turn ? 1 : source.threads)));
    for (Worker& worker : workers_) worker.frames.emplace_back(body_, sizes_);
    if (!loop.own_length || sizes_[loop.units] % loop.length == 0) return;
    SmallVector<int64_t, 8> last(sizes_, sizes_ + loop.units);
    last[*loop.own_length] = arguments.strip_length(loop, strips_ - 1);
    for (Worker& worker : workers_) worker.frames.emplace_back(body_, last.data());
  }

  int64_t bytes() const override { return std::ssize(workers_) * bytes_of_worker(); }

  void place(std::byte* memory) override {
    for (Worker& worker : workers_) {
      for (LoadedPlan::Frame& frame : worker.frames) frame.place(memory);
      memory += bytes_of_worker();
    }
  }

  void run(void* const* pointers, Tally* tallies) override {
    const Timer timer;
    for (Worker& worker : workers_) worker.warm = nullptr;
    std::vector<std::vector<Tally>> counts;
    if (tallies) counts.resize(workers_.size(), std::vector<Tally>(body_.summaries().size()));
    parallel_try(tasks_, static_cast<int>(workers_.size()), [&](int64_t task, int thread) {
      const auto own = static_cast<size_t>(thread);
      run_task(workers_[own], task, {pointers, sizes_}, tallies ? counts[own].data() : nullptr);
    });
    if (tallies) share_out(timer.seconds(), counts, /*as_one=*/true, tallies);
  }

 private:
  struct alignas(128) Worker {
    /// For a whole strip, and for a short last one. They share their memory.
    std::deque<LoadedPlan::Frame> frames;
    /// The frame that ran last. Its memory still holds the results of the invariant steps, so the
    /// next strip in the same frame skips those.
    LoadedPlan::Frame* warm = nullptr;
  };

  int64_t bytes_of_worker() const {
    return std::max(workers_[0].frames.front().bytes(), workers_[0].frames.back().bytes());
  }

  void run_task(Worker& worker, int64_t task, const HostArguments& arguments, Tally* tallies) {
    for (const StripsStep::Total& total : loop_.totals)
      std::memset(arguments.at(total.memory, task), 0,
                  static_cast<size_t>(sizes_[total.memory.stride]));
    const auto first_strip = [&](int64_t of) {
      return loop_.partial_sums > 0 ? strips_ * of / tasks_ : of;
    };
    for (int64_t strip = first_strip(task); strip < first_strip(task + 1); ++strip) {
      LoadedPlan::Frame& frame =
          strip + 1 == strips_ ? worker.frames.back() : worker.frames.front();
      arguments.place_strip(loop_, strip, task, frame.places());
      frame.run({.tallies = tallies, .again = std::exchange(worker.warm, nullptr) == &frame});
      worker.warm = &frame;
    }
  }

  const StripsStep& loop_;
  const LoadedPlan& body_;
  const int64_t* sizes_;
  int64_t strips_, tasks_;
  std::deque<Worker> workers_;
};

}  // namespace

std::unique_ptr<Runner> make_runner(const StripsStep& loop, const RunnerSource& source) {
  return std::make_unique<StripsRunner>(loop, source);
}

}  // namespace gradfuse::detail::cpu
