#include <algorithm>

#include "backends/native/flow.h"
#include "backends/native/plan.h"
#include "backends/native/thread_pool.h"

namespace gradfuse::detail::native {
namespace {

/// In vector instructions. Less is done sooner than a second thread can be told and awaited.
constexpr int64_t least_parallel_work = 12'000;

// Clang's check of function types reads a tag before the callee, which generated code does not
// have.
#ifdef __clang__
__attribute__((no_sanitize("function")))
#endif
void run_tasks(KernelFunction* kernel, void* const* pointers, const int64_t* sizes, void* scratch, int64_t begin, int64_t end) {
  kernel(pointers, sizes, scratch, begin, end);
}

int64_t aligned(int64_t bytes) {
  constexpr auto alignment = static_cast<int64_t>(Buffer::alignment);
  return checked_add(bytes, alignment - 1) / alignment * alignment;
}

}  // namespace

Plan::Frame::Frame(const Plan& plan, std::span<const int64_t> symbols)
    : plan_(plan),
      sizes_(plan.sizes_.evaluate(symbols, storage_)),
      threads_(plan.options_.usable_threads()) {
  addresses_.resize(plan.input_count_ + plan.outputs_.size());
  allocate_arena();
  for (const Step& step : plan.steps_) {
    for (const Slot slot : step.sizes) own_sizes_.push_back(sizes_[slot]);
    if (step.addresses.size() > pointers_.size()) pointers_.resize(step.addresses.size());
    if (step.flow) flows_.push_back(step.flow->prepare(own_sizes_.end() - step.sizes.size()));
  }
}

Plan::Frame::~Frame() = default;

bool Plan::Frame::serves(std::span<const int64_t> symbols) const {
  return threads_ == plan_.options_.usable_threads() &&
         std::ranges::equal(symbols, std::span(sizes_, symbols.size()));
}

void Plan::Frame::allocate_arena() {
  int64_t scratch = 0;
  for (const Step& step : plan_.steps_) {
    const int64_t users = sizes_[step.work] < least_parallel_work
                              ? 1
                              : std::min<int64_t>(threads_, sizes_[step.tasks]);
    scratch = std::max(scratch, users * sizes_[step.scratch_bytes]);
  }
  int64_t total = scratch;
  for (const Slot bytes : plan_.block_bytes_) total = checked_add(total, aligned(sizes_[bytes]));
  for (int64_t seen = plan_.largest_arena_; seen < total;)
    plan_.largest_arena_.compare_exchange_weak(seen, total);

  if (total > 0) arena_ = Buffer(static_cast<size_t>(total));
  std::byte* next = arena_.data();
  for (const Slot bytes : plan_.block_bytes_)
    addresses_.push_back(std::exchange(next, next + aligned(sizes_[bytes])));
  addresses_.append(plan_.fixed_addresses_.begin(), plan_.fixed_addresses_.end());
  addresses_.push_back(next);
}

void Plan::Frame::launch(const Step& step, void** pointers, const int64_t* own_sizes) const {
  const int64_t tasks = sizes_[step.tasks];
  if (tasks == 0) return;
  SmallVector<CheckReport, 4> reports;
  for (size_t i = 0; i < step.checks.size(); ++i) reports.push_back({});
  for (size_t i = 0; i < reports.size(); ++i) pointers[step.checks[i].argument] = &reports[i];

  auto* scratch = static_cast<std::byte*>(addresses_.back());
  if (sizes_[step.work] < least_parallel_work) {
    run_tasks(step.function, pointers, own_sizes, scratch, 0, tasks);
  } else {
    parallel_for(tasks, threads_, [&](int64_t begin, int64_t end, int thread) {
      run_tasks(step.function, pointers, own_sizes, scratch + thread * sizes_[step.scratch_bytes],
                begin, end);
    });
  }

  for (size_t i = 0; i < reports.size(); ++i) {
    if (reports[i].failed == 0) continue;
    const OpScope op(step.checks[i].origin);
    raise_failed_check(step.checks[i].role, reports[i].index, sizes_[step.checks[i].bound]);
  }
}

void Plan::Frame::run(const Observer* observer) {
  const int64_t* own_sizes = own_sizes_.data();
  auto flow = flows_.begin();
  for (const Step& step : plan_.steps_) {
    void** next = pointers_.data();
    for (const uint32_t address : step.addresses) *next++ = addresses_[address];
    if (step.flow)
      (*flow++)->run(pointers_.data());
    else
      launch(step, pointers_.data(), own_sizes);
    own_sizes += step.sizes.size();
    if (observer) (*observer)(step.kernel, *this);
  }
}

}  // namespace gradfuse::detail::native
