#pragma once

#include <variant>

#include "backends/cpu/kernels/kernel_code.h"
#include "backends/cpu/plan/scheduled_program.h"
#include "backends/cpu/strips/row_split.h"
#include "codegen/plan/overwriting.h"
#include "codegen/plan/summary.h"

namespace gradfuse::detail::cpu {

// A plan says all that running a graph involves, as plain data. `run/` follows it in this process,
// and `standalone/` generates code that follows it. `addressing.h` has the arithmetic of both.
//
// A *place* is a position in a plan's table of addresses: its inputs, its outputs, and then the
// blocks of its arena. Each step has pointers, which are places, and sizes. Where the structs below
// name a size, they give its position among the step's sizes.

struct Plan;

/// A test that a kernel makes on values, such as indices.
struct Check {
  /// The pointer at which the kernel reports a failure.
  size_t pointer;
  Dim bound;
  CheckRole role;
  Origin origin;
};

struct KernelLaunch {
  loop::Function function;
  /// The shared functions that it calls through its pointers.
  std::vector<loop::Function> routines;
  /// As in `KernelCode`.
  Dim tasks, phases, scratch_bytes, work;
  /// Whether it copies all of an input, which is needless if its two pointers are equal.
  bool copies_input;
  std::vector<Check> checks = {};
};

/// An input or output of a loop's body whose address advances, such as a slice of a scan. In
/// iteration `i`, the body's `place` is `offset + i * stride` bytes past the step's `pointer`.
struct MovingPlace {
  size_t place, pointer;
  size_t offset, stride;
};

/// A `cond`. The first body runs if the flag at the step's first pointer is true, or else the
/// second. Either body takes the step's pointers as its inputs and outputs.
struct Branch {};

/// Runs a `Control::Kind::Sized`. The body takes the step's pointers, and as its last symbol the
/// `int64` at the first of them.
struct SizedStep {
  /// As `Control::length`.
  Dim bound;
};

/// A `scan` or a `while`. The body takes the step's pointers as its inputs and outputs, except for
/// the carries and the slices, whose addresses change in each iteration. A carry that is updated in
/// place has one address, and so is not listed.
struct Loop {
  struct Carry {
    /// The places from which an iteration reads it, and to which it writes the next value.
    size_t input, output;
    size_t bytes;
  };

  /// The number of iterations, or for a `while` an upper limit.
  size_t iterations;
  /// Whether it ends as soon as the first carry is false.
  bool has_condition;
  std::vector<Carry> carries = {};
  std::vector<MovingPlace> slices = {};
  size_t first_output = 0;
};

/// Runs a `StripLoop`'s body for each strip, in any order.
struct StripsStep {
  /// A sum, which the body reads at `input` and writes back at `memory.place`. That place moves
  /// from one partial sum to the next, and not with the strips.
  struct Total {
    size_t input;
    MovingPlace memory;
  };

  /// As in `Split` and `StripLoop`.
  size_t units;
  int64_t length, partial_sums;
  /// Set if the last strip may be short. It says which of the step's sizes tells the body the
  /// length of its strip.
  std::optional<size_t> own_length;
  /// Whether the strips run one after another, and the threads share out each one's kernels.
  bool in_turn;
  std::vector<MovingPlace> slices = {};
  std::vector<Total> totals = {};
};

/// A scan that runs as several independent ones, each for a strip of the rows of its batch.
struct SplitScan {
  /// How the strips share the memory at one of the step's pointers.
  struct Part {
    RowSplit::Role role;
    /// For `Role::Rows`, the bytes from one strip's rows to the next's. Otherwise, all its bytes.
    size_t bytes;
    DType dtype;
  };

  int64_t strips;
  /// The scan of one strip.
  Loop loop;
  std::vector<Part> parts = {};
};

/// A call of something that this plan cannot see into. The pointers are its inputs and outputs.
struct ClosedCall {
  std::shared_ptr<const Subgraph> callee;
};

/// What a step does if it is no kernel.
using Nested = std::variant<Branch, SizedStep, Loop, StripsStep, SplitScan, ClosedCall>;

struct Step {
  /// The `id` of a pointer to memory is a place here, and not an op as it is in `KernelCode`.
  std::vector<PointerArgument> pointers;
  /// For a nested step, the first ones are the values of the symbols of its bodies or its callee.
  Shape sizes;
  std::variant<KernelLaunch, Nested> work;
  std::vector<Plan> bodies;
  /// The control whose bodies those are, if any.
  std::shared_ptr<const Subgraph> control = {};
  /// Its position in the schedule.
  size_t kernel = 0;
  /// Whether a loop around the plan needs to run it in its first iteration only.
  bool is_invariant = false;
  /// The index of its entry in the plan's `summaries`. A step with bodies has several in a row, one
  /// for each of their kernels.
  size_t first_summary = 0;

  /// Appends a size, and returns its position.
  size_t add_size(const Dim& size) {
    sizes.push_back(size);
    return sizes.size() - 1;
  }
};

struct Plan {
  /// `symbols` are those of the graph and of the layouts of its inputs.
  Plan(const ScheduledProgram& scheduled, Shape symbols);

  PlanOptions options;
  Shape symbols;
  size_t input_count;
  std::vector<TensorType> outputs;
  /// The bytes of each block of the arena.
  Shape blocks;
  /// The blocks that the invariant steps fill from the `steady` inputs, and later runs reuse.
  std::vector<MemoryPlan::KeptBlock> kept;
  std::vector<size_t> steady;
  /// The symbolic element counts of the graph's values. Standalone code refuses sizes at which one
  /// would overflow, even if that value is never stored.
  Shape element_counts;
  /// In the order in which they run.
  std::vector<Step> steps;
  std::vector<KernelSummary> summaries;
  Overwriting overwriting;
};

/// The step for an op that is a call, or a loop over strips. The ids of its pointers are still ops.
Step describe_nested(const Program& program, const Op& op, const PlanOptions& options);

}  // namespace gradfuse::detail::cpu
