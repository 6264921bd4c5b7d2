#pragma once

#include "backends/gpu/plan.h"
#include "core/gpu/memory.h"

namespace gradfuse::detail::gpu {

/// The sizes, the addresses and the temporary memory with which a plan runs, any number of times.
struct Frame {
  /// It takes a value for each of the plan's symbols, and ignores any further ones.
  Frame(const Plan& plan, std::span<const int64_t> symbols, Device device);
  Frame(const Frame&) = delete;
  Frame& operator=(const Frame&) = delete;

  size_t bytes_at(size_t place) const { return static_cast<size_t>(sizes[plan.bytes[place]]); }

  const Plan& plan;
  /// The plan of the whole call, of which this one may be a body.
  const Plan* outermost = &plan;
  SmallVector<int64_t, 64> storage;
  const int64_t* sizes;
  /// The caller sets those of the inputs and the outputs.
  std::vector<std::byte*> places;
  Block arena;
  std::byte* scratch = nullptr;
};

/// One call on a GPU. It queues its launches and goes on, and waits only to read a flag that steers
/// it, or its `Report`.
class Run {
 public:
  /// Is called after each step, with its launches and the time that it took.
  /// The run then waits for each.
  using Observer = FunctionRef<void(const Frame&, const Step&, int64_t launches, double seconds)>;

  explicit Run(Device device, const Observer* observer = nullptr)
      : device_(device), gpu_(device), observer_(observer) {}

  /// Raises if a check fails. If it writes over an input, it must not be stopped.
  void follow_to_end(Frame& frame, bool may_stop);

 private:
  using Pointers = std::vector<std::byte*>;
  using Symbols = SmallVector<int64_t, 8>;

  // In run.cpp.
  void follow(Frame& frame);
  void run_step(const Frame& frame, const Step& step);
  void run_kernel(const Frame& frame, const Step& step);
  void run_lanes(const Frame& frame, const Step& step);
  void launch(const Frame& frame, const Step& step, size_t number, std::byte* scratch,
              int64_t round);
  /// Waits, and raises if a check has failed. Returns `Report::needed`.
  int64_t read_report();

  // In calls.cpp.
  void call(const Frame& frame, const Step& step);
  void iterate(const Frame& outer, const Step& step, const Symbols& symbols,
               const Pointers& pointers);
  void call_closed(const Subgraph& callee, const Symbols& symbols, const Pointers& pointers);
  /// It waits, and first makes sure that no check has failed, after which the value would be stale.
  template <class T>
  T read(const std::byte* address) {
    read_report();
    T value{};
    gpu_.download(&value, address, sizeof value);
    return value;
  }

  Device device_;
  OnGpu gpu_;
  const Observer* observer_;
  bool may_stop_ = true;
  int64_t launches_ = 0;
  Block report_;
  /// The kernel of each launch that may have reported since it was last read, by its serial number.
  std::vector<const KernelCode*> reporting_;
};

}  // namespace gradfuse::detail::gpu
