#include <algorithm>
#include <ranges>
#include <set>

#include "backends/native/flow.h"
#include "backends/native/plan.h"
#include "backends/native/thread_pool.h"
#include "core/stopwatch.h"

namespace gradfuse::detail::native {
namespace {

/// In vector instructions. Less is done sooner than a second thread can be told and awaited.
constexpr int64_t least_parallel_work = 12'000;
/// About what it takes to start a kernel or a turn of a loop, however little that does.
constexpr int64_t work_of_starting = 64;
/// About a tenth of a second. A longer kernel runs in pieces, so that it can be stopped.
constexpr int64_t most_work_at_once = int64_t{1} << 28;

GRADFUSE_CALLS_GENERATED_CODE void run_tasks(KernelFunction* kernel, void* const* pointers,
                                             const int64_t* sizes, void* scratch, int64_t begin,
                                             int64_t end) {
  kernel(pointers, sizes, scratch, begin, end);
}

}  // namespace

int64_t spaced(int64_t bytes) {
  constexpr auto line = static_cast<int64_t>(Buffer::alignment);
  const int64_t aligned = checked_add(bytes, line - 1) / line * line;
  return aligned >= 8192 && aligned % 2048 == 0 ? aligned + 5 * line : aligned;
}

Plan::Frame::Frame(const Plan& plan, std::span<const int64_t> symbols)
    : plan_(plan),
      sizes_(plan.sizes_.evaluate(symbols, storage_)),
      threads_(plan.options_.usable_threads()) {
  addresses_.resize(plan.input_count_ + plan.outputs_.size());
  for (const Slot slot : plan.size_arguments_) own_sizes_.push_back(sizes_[slot]);
  for (const Step& step : plan.steps_) {
    if (step.flow) flows_.push_back(step.flow->prepare(own_sizes_.data() + step.first_size));
    total_work_ += static_cast<double>(sizes_[step.work]);
    const int64_t users = sizes_[step.work] < least_parallel_work
                              ? 1
                              : std::min<int64_t>(threads_, sizes_[step.tasks]);
    bytes_ =
        std::max(bytes_, step.flow ? flows_.back()->bytes() : users * sizes_[step.scratch_bytes]);
  }
  for (const Slot bytes : plan.block_bytes_) bytes_ = checked_add(bytes_, spaced(sizes_[bytes]));
  for (int64_t seen = plan.largest_arena_; seen < bytes_;)
    plan.largest_arena_.compare_exchange_weak(seen, bytes_);
}

Plan::Frame::~Frame() = default;

bool Plan::Frame::serves(std::span<const int64_t> symbols) const {
  return threads_ == plan_.options_.usable_threads() &&
         std::ranges::equal(symbols, std::span(sizes_, symbols.size()));
}

size_t Plan::Frame::first_kernel_to_overwrite(Handovers handovers) const {
  double work_left = 4.0 * most_work_at_once * threads_;
  if (total_work_ <= work_left || !can_be_stopped()) return 0;
  std::set<size_t> writers;
  for (const Handover& handover : handovers) {
    if (plan_.overwriting_.allows(handover))
      writers.insert(plan_.overwriting_.first_writer(handover.output));
  }
  for (const auto& step : plan_.steps_ | std::views::reverse) {
    if (!writers.contains(step.kernel)) work_left -= static_cast<double>(sizes_[step.work]);
    if (work_left < 0) return step.kernel + 1;
  }
  return 0;
}

void Plan::Frame::allocate() {
  if (bytes_ > 0) arena_ = Buffer(static_cast<size_t>(bytes_));
  place(arena_.data());
}

void Plan::Frame::place(std::byte* memory) {
  for (const Slot bytes : plan_.block_bytes_)
    addresses_.push_back(std::exchange(memory, memory + spaced(sizes_[bytes])));
  addresses_.append(plan_.fixed_addresses_.begin(), plan_.fixed_addresses_.end());
  for (const uint32_t address : plan_.pointer_arguments_) pointers_.push_back(addresses_[address]);
  scratch_ = memory;
  for (const auto& flow : flows_) flow->place(scratch_);
}

inline void Plan::Frame::count_work(int64_t work, bool may_stop) {
  work_until_poll_ -= work;
  if (work_until_poll_ > 0) [[likely]]
    return;
  work_until_poll_ = work_between_polls;
  if (may_stop) poll_stop(work_between_polls);
}

void Plan::Frame::launch_in_pieces(const Step& step) {
  const int64_t tasks = sizes_[step.tasks];
  // With as many pieces as the pool would make, threads end as close together as usual.
  const int64_t pieces = std::min(
      tasks, std::max<int64_t>(sizes_[step.work] / most_work_at_once, int64_t{8} * threads_));
  const auto start = [&](int64_t piece) {
    return tasks / pieces * piece + std::min(piece, tasks % pieces);
  };
  parallel_try(pieces, threads_, [&](int64_t piece, int thread) {
    poll_stop(work_between_polls);
    run_tasks(step.function, pointers_.data() + step.first_pointer,
              own_sizes_.data() + step.first_size, scratch_ + thread * sizes_[step.scratch_bytes],
              start(piece), start(piece + 1));
  });
}

inline void Plan::Frame::launch(const Step& step, bool may_stop) {
  count_work(sizes_[step.work] + work_of_starting, may_stop);
  if (sizes_[step.work] > most_work_at_once && may_stop) [[unlikely]]
    return launch_in_pieces(step);
  void* const* pointers = pointers_.data() + step.first_pointer;
  const int64_t* own_sizes = own_sizes_.data() + step.first_size;
  const int64_t tasks = sizes_[step.tasks];
  if (sizes_[step.work] >= least_parallel_work && threads_ > 1) {
    parallel_for(tasks, threads_, [&](int64_t begin, int64_t end, int thread) {
      run_tasks(step.function, pointers, own_sizes, scratch_ + thread * sizes_[step.scratch_bytes],
                begin, end);
    });
  } else if (tasks > 0) {
    run_tasks(step.function, pointers, own_sizes, scratch_, 0, tasks);
  }
}

void Plan::Frame::launch_checked(const Step& step, bool may_stop) {
  SmallVector<CheckReport, 4> reports;
  reports.resize(step.checks.size());
  for (size_t i = 0; i < reports.size(); ++i) pointers_[step.checks[i].argument] = &reports[i];
  launch(step, may_stop);
  for (size_t i = 0; i < reports.size(); ++i) {
    if (reports[i].failed == 0) continue;
    const OpScope op(step.checks[i].origin);
    raise_failed_check(step.checks[i].role, reports[i].index, sizes_[step.checks[i].bound]);
  }
}

inline void Plan::Frame::run_step(const Step& step, double* seconds, bool may_stop) {
  if (step.flow) {
    flows_[step.flow_number]->run(pointers_.data() + step.first_pointer, seconds);
  } else if (step.checks.empty()) {
    launch(step, may_stop);
  } else {
    launch_checked(step, may_stop);
  }
}

void Plan::Frame::run(const Watch& watch) {
  for (const uint32_t position : plan_.passed_pointers_)
    pointers_[position] = addresses_[plan_.pointer_arguments_[position]];
  count_work(work_of_starting, /*may_stop=*/true);
  for (const Step& step : plan_.steps_) {
    if (watch.again && step.is_invariant) continue;
    const bool may_stop = step.kernel < watch.first_overwriting;
    if (watch.lookahead) watch.lookahead->advance();
    if (!watch.seconds || step.has_parts) {
      run_step(step, watch.seconds ? watch.seconds + step.first_summary : nullptr, may_stop);
    } else {
      const Timer timer;
      run_step(step, nullptr, may_stop);
      watch.seconds[step.first_summary] += timer.seconds();
    }
    if (watch.observer) (*watch.observer)(step.kernel, *this);
  }
}

}  // namespace gradfuse::detail::native
