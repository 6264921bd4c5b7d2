#pragma once

#include <atomic>
#include <deque>

#include "backends/cpu/plan/plan.h"
#include "backends/cpu/run/lookahead.h"
#include "codegen/llvm/machine_code.h"
#include "core/allocator.h"
#include "core/sizes/size_table.h"
#include "core/stop.h"
#include "ir/backend.h"

namespace gradfuse::detail::cpu {

class Runner;

/// A plan whose kernels are machine code in this process, and whose sizes are slots of one table.
class LoadedPlan {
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

  explicit LoadedPlan(const Plan& plan);
  ~LoadedPlan();

  /// As `Executable::run_over`, with a value for each of the plan's symbols. The donations are in
  /// the order of their outputs.
  void run(std::span<const Tensor> inputs, std::span<const int64_t> symbols, Tensors& outputs,
           const Watch* watch = nullptr, Donations donations = {}) const;

  CodeStats stats() const;
  const PlanOptions& options() const { return options_; }
  /// Its kernels in the order in which they run, with those of its loops over strips.
  const std::vector<KernelSummary>& summaries() const { return summaries_; }

 private:
  using Slot = SizeTable::Slot;
  /// A run's table of addresses: the places of its memory plan, and then `fixed_addresses_`.
  using Addresses = SmallVector<void*, 64>;

  struct NestedStep {
    Nested work;
    std::deque<LoadedPlan> bodies = {};
  };

  /// A `Step`, in the form in which it starts most quickly.
  struct LoadedStep {
    KernelFunction* function = nullptr;
    Slot tasks = {}, work = {}, scratch_bytes = {};
    /// Where its arguments start among those of all steps.
    uint32_t first_pointer = 0, first_size = 0;
    bool is_invariant = false;
    /// Each with the slot of its bound.
    std::vector<std::pair<Check, Slot>> checks = {};
    /// Null for a kernel.
    std::shared_ptr<const NestedStep> nested = {};
    /// Its position among a frame's runners.
    size_t runner = 0;
    size_t kernel = 0;
    size_t first_summary = 0;
  };

  struct Output {
    DType dtype;
    /// Where its sizes stand among the size arguments.
    size_t first_size, rank;
  };

  /// For a kernel, `code` starts with its function, and then has its routines.
  LoadedStep load_step(const Step& step, std::span<const std::shared_ptr<const MachineCode>> code);
  void run_in(Frame& frame, std::span<const Tensor> inputs, Tensors& outputs, const Watch* watch,
              Donations donations) const;

  PlanOptions options_;
  SizeTable sizes_;
  std::vector<Output> outputs_;
  std::vector<Slot> block_bytes_;
  size_t symbol_count_, input_count_;
  Overwriting overwriting_;
  uint32_t place_count_ = 0;
  std::vector<void*> fixed_addresses_;
  std::vector<LoadedStep> steps_;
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
class LoadedPlan::Frame {
 public:
  /// `symbols` points to a value for each of the plan's symbols.
  Frame(const LoadedPlan& plan, const int64_t* symbols);
  Frame(const Frame&) = delete;
  Frame& operator=(const Frame&) = delete;
  ~Frame();

  /// Before it runs, it either gets this much memory or allocates it.
  int64_t bytes() const { return bytes_; }
  void place(std::byte* memory);
  void allocate();

  /// Where the next run finds its inputs and puts its outputs.
  void** places() { return addresses_.data(); }
  void set_places(void* const* inputs_and_outputs) {
    std::copy_n(inputs_and_outputs, plan_.input_count_ + plan_.outputs_.size(), places());
  }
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
  size_t first_kernel_to_overwrite(Donations donations) const;

 private:
  void run_step(const LoadedStep& step, double* seconds, bool may_stop);
  void launch(const LoadedStep& step, bool may_stop);
  void launch_in_pieces(const LoadedStep& step);
  void launch_checked(const LoadedStep& step, bool may_stop);
  /// Counts work that is about to be done, and polls for a stop when enough has added up.
  void count_work(int64_t work, bool may_stop);

  const LoadedPlan& plan_;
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
  std::vector<std::unique_ptr<Runner>> runners_;
};

}  // namespace gradfuse::detail::cpu
