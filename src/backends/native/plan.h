#pragma once

#include <atomic>
#include <memory>
#include <vector>

#include "backends/native/kernel_code.h"
#include "backends/native/lookahead.h"
#include "backends/native/machine_code.h"
#include "backends/native/memory_plan.h"
#include "backends/native/overwriting.h"
#include "backends/native/summary.h"
#include "core/allocator.h"
#include "core/size_table.h"
#include "core/stop.h"
#include "ir/backend.h"

namespace gradfuse::detail::native {

class FlowRun;

/// What a plan is made from.
struct Blueprint {
  Blueprint(const Graph& graph, const Inputs& inputs, const PlanOptions& options);

  PlanOptions options;
  size_t input_count;
  Program program;
  Schedule schedule;
  MemoryPlan memory;
};

/// A graph as a list of kernel launches over one arena, for one layout of its inputs.
class Plan {
 public:
  class Frame;
  /// It is told the position in the schedule of each kernel that has run.
  using Observer = FunctionRef<void(size_t, const Frame&)>;
  struct Watch {
    const Observer* observer = nullptr;
    /// If set, the time of each of the summaries is added here.
    double* seconds = nullptr;
    /// Whether this is a loop's next turn, which finds its invariant work done.
    bool again = false;
    Lookahead* lookahead = nullptr;
    /// The first kernel that writes over an input. From there on, a run cannot be stopped.
    size_t first_overwriting = SIZE_MAX;
  };

  /// `symbols` are those of the graph and of the layouts.
  Plan(const Blueprint& blueprint, const Shape& symbols);
  ~Plan();

  /// As `Executable::run_over`, with a value for each of the plan's symbols. The handovers are in
  /// the order of their outputs.
  void run(std::span<const Tensor> inputs, std::span<const int64_t> symbols, Tensors& outputs,
           const Watch* watch = nullptr, Handovers handovers = {}) const;

  CodeStats stats() const;
  /// Its kernels in the order in which they run, with those of its loops over strips.
  const std::vector<KernelSummary>& summaries() const { return summaries_; }

 private:
  using Slot = SizeTable::Slot;
  /// A run's table of addresses: the places of its memory plan, and then `fixed_addresses_`.
  using Addresses = SmallVector<void*, 64>;

  struct Check {
    size_t argument;
    Slot bound;
    CheckRole role;
    Origin origin;
  };

  struct Step {
    KernelFunction* function;
    Slot tasks, work, scratch_bytes;
    /// Where its arguments start among those of all steps.
    uint32_t first_pointer, first_size;
    bool is_invariant = false;
    bool has_parts = false;
    std::vector<Check> checks = {};
    std::shared_ptr<const Flow> flow = {};
    size_t flow_number = 0;
    size_t kernel = 0;
    size_t first_summary = 0;
  };

  struct Output {
    DType dtype;
    /// Where its sizes stand among the size arguments.
    size_t first_size, rank;
  };

  /// `code` has the kernel's function, and then its routines.
  void add_step(const Program& program, const KernelCode& kernel, std::span<const uint32_t> places,
                std::span<const std::shared_ptr<const MachineCode>> code);
  void run_in(Frame& frame, std::span<const Tensor> inputs, Tensors& outputs, const Watch* watch,
              Handovers handovers) const;

  PlanOptions options_;
  SizeTable sizes_;
  std::vector<Output> outputs_;
  std::vector<Slot> block_bytes_;
  size_t input_count_;
  Overwriting overwriting_;
  uint32_t place_count_ = 0;
  std::vector<void*> fixed_addresses_;
  std::vector<Step> steps_;
  /// The arguments of each step in turn, and which of the pointers are inputs or outputs.
  std::vector<uint32_t> pointer_arguments_, passed_pointers_;
  std::vector<Slot> size_arguments_;
  std::vector<KernelSummary> summaries_;
  std::vector<std::shared_ptr<const MachineCode>> code_;
  int64_t compiled_ = 0;
  PlanBytes counted_;
  mutable std::atomic<int64_t> largest_arena_ = 0;
  /// Whether a frame is more than its sizes and addresses.
  bool needs_arena_ = false;
  /// The frame of the last run, which it owns, unless that would keep an arena unasked.
  mutable std::atomic<Frame*> spare_frame_ = nullptr;
};

/// The memory for running a plan at one set of sizes, as often as need be. Running allocates
/// nothing, but for closed calls.
class Plan::Frame {
 public:
  Frame(const Plan& plan, std::span<const int64_t> symbols);
  Frame(const Frame&) = delete;
  Frame& operator=(const Frame&) = delete;
  ~Frame();

  /// Before it runs, it either gets this much memory or allocates it.
  int64_t bytes() const { return bytes_; }
  void place(std::byte* memory);
  void allocate();

  /// Where the next run finds its inputs and puts its outputs.
  void*& input(size_t position) { return addresses_[position]; }
  void*& output(size_t position) { return addresses_[plan_.input_count_ + position]; }
  std::span<const int64_t> shape_of(const Output& output) const {
    return {own_sizes_.data() + output.first_size, output.rank};
  }

  /// By its place in the memory plan.
  void* address(uint32_t place) const { return addresses_[place]; }
  bool serves(std::span<const int64_t> symbols) const;

  int64_t step_count() const { return std::ssize(plan_.steps_); }
  void run(const Watch& watch);
  /// A run cannot be stopped once it has written over an input. This gives the first kernel that
  /// may do so, because little but such writing is left from there on.
  size_t first_kernel_to_overwrite(Handovers handovers) const;

 private:
  void run_step(const Step& step, double* seconds, bool may_stop);
  void launch(const Step& step, bool may_stop);
  void launch_in_pieces(const Step& step);
  void launch_checked(const Step& step, bool may_stop);
  /// Counts work that is about to be done, and polls for a stop when enough has added up.
  void count_work(int64_t work, bool may_stop);

  const Plan& plan_;
  SmallVector<int64_t, 64> storage_;
  const int64_t* sizes_;
  int threads_;
  double total_work_ = 0;
  int64_t work_until_poll_ = work_between_polls;
  Addresses addresses_;
  int64_t bytes_ = 0;
  Buffer arena_;
  /// After the blocks. Each step in turn has the use of it.
  std::byte* scratch_ = nullptr;
  /// Those of each output and each step in turn.
  SmallVector<int64_t, 64> own_sizes_;
  SmallVector<void*, 64> pointers_;
  std::vector<std::unique_ptr<FlowRun>> flows_;
};

}  // namespace gradfuse::detail::native
