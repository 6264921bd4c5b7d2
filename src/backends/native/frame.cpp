#include <algorithm>

#include "backends/native/flow.h"
#include "backends/native/plan.h"
#include "backends/native/thread_pool.h"
#include "core/stopwatch.h"

namespace gradfuse::detail::native {
namespace {

/// In vector instructions. Less is done sooner than a second thread can be told and awaited.
constexpr int64_t least_parallel_work = 12'000;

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

inline void Plan::Frame::launch(const Step& step) {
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

void Plan::Frame::launch_checked(const Step& step) {
  SmallVector<CheckReport, 4> reports;
  reports.resize(step.checks.size());
  for (size_t i = 0; i < reports.size(); ++i) pointers_[step.checks[i].argument] = &reports[i];
  launch(step);
  for (size_t i = 0; i < reports.size(); ++i) {
    if (reports[i].failed == 0) continue;
    const OpScope op(step.checks[i].origin);
    raise_failed_check(step.checks[i].role, reports[i].index, sizes_[step.checks[i].bound]);
  }
}

inline void Plan::Frame::run_step(const Step& step, double* seconds) {
  if (step.flow) {
    flows_[step.flow_number]->run(pointers_.data() + step.first_pointer, seconds);
  } else if (step.checks.empty()) {
    launch(step);
  } else {
    launch_checked(step);
  }
}

void Plan::Frame::run(const Watch& watch) {
  for (const uint32_t position : plan_.passed_pointers_)
    pointers_[position] = addresses_[plan_.pointer_arguments_[position]];
  for (const Step& step : plan_.steps_) {
    if (watch.again && step.is_invariant) continue;
    if (watch.lookahead) watch.lookahead->advance();
    if (!watch.seconds || step.has_parts) {
      run_step(step, watch.seconds ? watch.seconds + step.first_summary : nullptr);
    } else {
      const Timer timer;
      run_step(step, nullptr);
      watch.seconds[step.first_summary] += timer.seconds();
    }
    if (watch.observer) (*watch.observer)(step.kernel, *this);
  }
}

}  // namespace gradfuse::detail::native
