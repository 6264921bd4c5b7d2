#pragma once

#include <map>
#include <optional>
#include <vector>

#include "codegen/lower/program.h"
#include "codegen/policy.h"

namespace gradfuse::detail::codegen {

/// Ops that run as one loop nest. Threads share out the rows, and each row is finished, with as
/// many passes over its columns as its reductions need, while it is in the cache.
///
/// A *wide* op takes one step for each column of each row. Any other takes one step for each row.
/// In a softmax, the `exp` is wide, and the reciprocal of the sum is not.
struct Kernel {
  /// In rising order.
  std::vector<OpId> ops;
  /// The sizes of the loops. They are split into as many axes as it takes for every read to have a
  /// single stride along each.
  Shape rows = {};
  Shape columns = {};
  /// As in `Op`.
  std::optional<Dim> chunked_columns = {};
  /// The kernel's matrix product, if it has one. `rows` is then the shape of its result, and the
  /// other ops are its epilogue: elementwise work that is done on each block as it is finished.
  std::optional<OpId> contraction = {};
  /// An unrolled kernel has no axes. Its ops are small, and keep all their elements in registers.
  enum class Form : uint8_t { Loops, Unrolled } form = Form::Loops;

  bool has(OpId op) const;
  /// Whether its results never change within a loop, so that it runs in the first iteration only.
  bool is_invariant(const Program& program) const;
  bool is_wide(const Op& op) const;
  /// Reshapes a view over `op`'s space to the kernel's axes: the rows and, if `op` is wide, the
  /// columns. Returns nothing if strides cannot express that.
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

/// When each op of a kernel runs. An even stage is work on whole rows, and an odd stage is one pass
/// over the columns. A reduction's result is there from the stage after its own.
std::map<OpId, int> assign_stages(const Program& program, const Kernel& kernel);

/// Avoids storing a large value that takes only a few instructions to compute from one that is in
/// memory anyway. Each kernel that reads it repeats those instructions instead.
void recompute_cheap_values(const Program& program, Schedule& schedule, const TargetPolicy& policy);

/// Moves a kernel with large operands and a small result, such as a weight's gradient, up to just
/// after its operands are made. They are still in the cache there, and their memory is free sooner.
void run_condensing_kernels_early(const Program& program, Schedule& schedule);

/// Replaces each run of tiny kernels, which take longer to start than to do their work, with one
/// unrolled kernel.
void unroll_small_kernels(const Program& program, Schedule& schedule, const TargetPolicy& policy);

/// Sets `stored` for the outputs, and for what one kernel takes from another.
void find_stored_ops(const Program& program, Schedule& schedule);

/// Groups a program's ops into kernels, and orders those. Unused ops and free ones get no kernel.
Schedule fuse(const Program& program, const TargetPolicy& policy);

}  // namespace gradfuse::detail::codegen
