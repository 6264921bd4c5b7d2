#pragma once

#include <optional>
#include <vector>

#include "codegen/lower/program.h"
#include "codegen/policy.h"

namespace gradfuse::detail::codegen {

/// Ops that run as one loop nest. Threads share out the rows, and each row is finished, with as
/// many passes over its columns as its reductions need, while it is in the cache.
///
/// An op is either wide, with one step for each column of each row, or has one step for each row.
struct Kernel {
  /// In rising order.
  std::vector<OpId> ops;
  /// Split into axes so that every read has one stride along each.
  Shape rows = {};
  Shape columns = {};
  /// As in `Op`.
  std::optional<Dim> chunked_columns = {};
  /// If set, the rows are this op's axes, and the other ops are its epilogue.
  std::optional<OpId> contraction = {};
  /// An unrolled kernel has no axes. Its ops are small, and keep all their elements in registers.
  enum class Form : uint8_t { Loops, Unrolled } form = Form::Loops;

  bool has(OpId op) const;
  /// Whether a loop needs to run it in its first turn only.
  bool is_invariant(const Program& program) const;
  bool is_wide(const Op& op) const;
  /// A view over `op`'s space, as one over the rows and, if `op` is wide, the columns.
  std::optional<View> over_axes(const Op& op, const View& view) const;
};

struct Schedule {
  /// In the order in which they run.
  std::vector<Kernel> kernels;
  /// For each op, whether its result goes to memory, for an output or for another kernel.
  std::vector<bool> stored = {};
};

/// The kernel that does all of `ops`, if there is one and it is worth having.
std::optional<Kernel> fit_kernel(const Program& program, std::vector<OpId> ops);

/// Where a stored value takes a few instructions from another one, its readers repeat those.
void recompute_cheap_values(const Program& program, Schedule& schedule, const TargetPolicy& policy);

/// Moves a kernel that makes little of much, such as a weight's gradient, up to where its operands
/// are made. They are still in the cache there, and their memory is free sooner.
void run_condensing_kernels_early(const Program& program, Schedule& schedule);

/// Makes one unrolled kernel of each run of kernels so small that starting them is most of their
/// time.
void unroll_small_kernels(const Program& program, Schedule& schedule, const TargetPolicy& policy);

/// Sets `stored` for the outputs, and for what one kernel takes from another.
void find_stored_ops(const Program& program, Schedule& schedule);

/// Gives each op that is needed and not free to a kernel.
Schedule fuse(const Program& program, const TargetPolicy& policy);

}  // namespace gradfuse::detail::codegen
