#include "backends/gpu/run.h"

#include <algorithm>

#include "backends/gpu/ptx/ptx.h"
#include "core/stop.h"
#include "core/support/stopwatch.h"

namespace gradfuse::detail::gpu {

Frame::Frame(const Plan& plan, std::span<const int64_t> symbols, Device device)
    : plan(plan),
      sizes(plan.sizes.evaluate(symbols.first(plan.symbols.size()), storage)),
      places(plan.bytes.size()) {
  // Each block starts on a line of the cache.
  const auto room = [&](size_t place) { return checked_add(sizes[plan.bytes[place]], 127) & -128; };
  const size_t first = places.size() - plan.memory.blocks.size();
  int64_t bytes = 0;
  for (const Step& step : plan.steps) {
    if (!step.callee) bytes = std::max(bytes, sizes[step.scratch_bytes]);
  }
  for (size_t place = first; place < places.size(); ++place)
    bytes = checked_add(bytes, room(place));
  if (bytes > 0) arena = allocate(device, static_cast<size_t>(bytes));
  if (bytes > plan.largest_arena) plan.largest_arena = bytes;
  scratch = arena.get();
  for (size_t place = first; place < places.size(); ++place)
    places[place] = std::exchange(scratch, scratch + room(place));
}

void Run::follow_to_end(Frame& frame, bool may_stop) {
  may_stop_ = may_stop;
  if (observer_) synchronize(device_);
  follow(frame);
  read_report();
}

void Run::follow(Frame& frame) {
  if (may_stop_) poll_stop();
  for (const Step& step : frame.plan.steps) {
    if (!observer_) {
      run_step(frame, step);
      continue;
    }
    for (const Modules& modules : step.modules) modules.kernel_on(device_);
    const int64_t before = launches_;
    const Timer timer;
    run_step(frame, step);
    synchronize(device_);
    const double seconds = timer.seconds();
    read_report();
    (*observer_)(frame, step, step.callee ? 1 : launches_ - before, seconds);
  }
}

void Run::run_step(const Frame& frame, const Step& step) {
  if (step.callee) return call(frame, step);
  if (!is(step.code.scratch_bytes_of_block, 0) || step.code.capacity) return run_lanes(frame, step);
  run_kernel(frame, step);
}

void Run::run_kernel(const Frame& frame, const Step& step) {
  int64_t round = 0;
  for (size_t i = 0; i < step.code.launches.size(); ++i) {
    const std::optional<SizeTable::Slot> end = step.code.launches[i].doubles_up_to;
    if (!end) launch(frame, step, i, frame.scratch, round);
    for (; end && int64_t{1} << round < frame.sizes[*end]; ++round)
      launch(frame, step, i, frame.scratch, round);
  }
}

/// The gradient of a `while` remembers each iteration. If a lane has no room for that, all run
/// again with more, which the step then keeps for later calls.
void Run::run_lanes(const Frame& frame, const Step& step) {
  const KernelCode& code = step.code;
  const int64_t blocks =
      std::min(frame.sizes[code.launches[0].blocks], code.launches[0].most_blocks);
  while (true) {
    const int64_t capacity = step.capacity;
    Substitution sizes;
    if (code.capacity) sizes.bind(*code.capacity, capacity);
    const Block scratch = allocate(device_, static_cast<size_t>(checked_multiply(
                                                hint(sizes(code.scratch_bytes_of_block)), blocks)));
    launch(frame, step, 0, scratch.get(), capacity);
    const int64_t needed = code.capacity ? read_report() : 0;
    if (needed == 0) return;
    step.capacity = std::max(needed + needed / 2, 2 * capacity);
    gpu_.clear(report_.get(), sizeof(Report));
  }
}

void Run::launch(const Frame& frame, const Step& step, size_t number, std::byte* scratch,
                 int64_t round) {
  const Launch& launch = step.code.launches[number];
  const int64_t blocks = std::min(frame.sizes[launch.blocks], launch.most_blocks);
  if (blocks == 0) return;
  const bool reports = !step.code.checks.empty() || step.code.capacity;
  if (reports && !report_)
    gpu_.clear((report_ = allocate(device_, sizeof(Report))).get(), sizeof(Report));
  const int64_t serial = reports || !reporting_.empty() ? std::ssize(reporting_) + 1 : 0;
  if (reports) reporting_.push_back(&step.code);

  const auto word = [&](const LaunchArgument& argument) -> int64_t {
    using enum LaunchArgument::Kind;
    switch (argument.kind) {
      case Memory: return reinterpret_cast<intptr_t>(frame.places[argument.id]);
      case Size: return frame.sizes[argument.id];
      case Scratch: return reinterpret_cast<intptr_t>(scratch);
      case Report: return reinterpret_cast<intptr_t>(report_.get());
      case Serial: return serial;
      case Round: break;
    }
    return round;
  };
  SmallVector<int64_t, 32> words;
  for (const LaunchArgument& argument : launch.arguments) words.push_back(word(argument));
  Block table;
  if (words.size() > most_parameters) {
    const size_t bytes = words.size() * sizeof(int64_t);
    gpu_.upload((table = allocate(device_, bytes)).get(), words.data(), bytes);
    words = {reinterpret_cast<intptr_t>(table.get())};
  }
  SmallVector<void*, 32> addresses;
  for (int64_t& each : words) addresses.push_back(&each);
  gpu_.check(gpu_->launch(step.modules[number].kernel_on(device_), static_cast<unsigned>(blocks), 1,
                          1, static_cast<unsigned>(launch.threads), 1, 1, 0, default_stream,
                          addresses.data(), nullptr));
  ++launches_;
}

int64_t Run::read_report() {
  if (reporting_.empty()) return 0;
  Report report{};
  gpu_.download(&report, report_.get(), sizeof report);
  if (report.launch != 0) {
    const KernelCheck& check = reporting_.at(static_cast<size_t>(report.launch - 1))
                                   ->checks.at(static_cast<size_t>(report.check));
    const OpScope op(check.origin);
    raise_failed_check(check.role, report.value, report.bound);
  }
  reporting_.clear();
  return report.needed;
}

}  // namespace gradfuse::detail::gpu
