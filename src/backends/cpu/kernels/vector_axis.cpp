#include "backends/cpu/kernels/vector_axis.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "backends/cpu/kernels/kernel_builder.h"

namespace gradfuse::detail::cpu {
namespace {

// Rough costs, in simple vector instructions. A gather or a scatter touches memory once for each
// lane, and a scatter is emitted as a scalar loop. `cost_of_pairs` is for `loads_pairs`, and
// `cost_across_lanes` for combining a vector's lanes at the end of a reduction.
constexpr double gather_cost_per_lane = 2;
constexpr double cost_of_pairs = 4;
constexpr double scatter_cost_per_lane = 5;
constexpr double cost_across_lanes = 12;
constexpr double loop_cost = 2;

/// One step of `op`, on `lanes` lanes along `axis`.
double step_cost(const KernelSource& source, OpId id, size_t axis, int lanes) {
  const Op& op = source.program.ops[id];
  const auto access = [&](const std::optional<View>& view, double cost_per_lane) {
    const bool simple = lanes == 1 || !view || axis >= view->strides.size() ||
                        is(view->strides[axis], 0) || is(view->strides[axis], 1);
    return simple ? 1 : cost_per_lane * lanes;
  };
  double cost = KernelBuilder::cost(op);
  for (const Read& read : op.reads) {
    if (source.kernel.has(read.source) || source.program.ops[read.source].is_free()) continue;
    const std::optional<View> view = source.kernel.over_axes(op, read.view);
    const bool pairs =
        view && axis < view->strides.size() &&
        loads_pairs(view->strides[axis], source.program.ops[read.source].dtype, source.target);
    cost += pairs ? cost_of_pairs : access(view, gather_cost_per_lane);
  }
  if (op.target) {
    cost += access(source.kernel.over_axes(op, op.target->view), scatter_cost_per_lane);
  } else if (source.stored[id] && op.column_axes == 0) {
    cost += access(source.kernel.over_axes(op, View::row_major(op.space)), scatter_cost_per_lane);
  }
  return cost;
}

double cost_of(const KernelSource& source, size_t axis, const Dim& extent, int lanes) {
  const Kernel& kernel = source.kernel;
  const auto length = static_cast<double>(std::max<int64_t>(hint(extent), 1));
  const auto columns = static_cast<double>(std::max<int64_t>(hint(product(kernel.columns)), 1));
  const double vectors_per_step = std::ceil(length / lanes) / length;
  const bool along_columns = axis >= kernel.rows.size();

  double total = loop_cost * vectors_per_step;
  for (const OpId id : kernel.ops) {
    const Op& op = source.program.ops[id];
    const double cost = step_cost(source, id, axis, lanes);
    if (kernel.is_wide(op)) {
      total += cost * vectors_per_step;
      if (op.kind == OpKind::Reduce && along_columns) total += cost_across_lanes / columns;
    } else {
      total += cost * (along_columns ? 1 : vectors_per_step) / columns;
    }
  }
  return total;
}

/// Whether the kernel computes only 64-bit values and booleans. Half the usual lanes then fill a
/// register.
bool is_all_wide(const KernelSource& source) {
  return std::ranges::all_of(source.kernel.ops, [&](OpId id) {
    return itemsize(source.program.ops[id].dtype) == 8 || source.program.ops[id].dtype == bool_;
  });
}

/// With 64-bit elements, the usual number of lanes takes two registers, which hides latency. On a
/// short axis it can leave many lanes idle, so it is halved if that saves a fifth of the padded
/// length.
int lanes_along(const KernelSource& source, const Dim& extent) {
  const int lanes = lanes_for(extent, source.target);
  const bool halves = 8 * lanes > source.target.vector_bytes && !extent.is_symbolic() &&
                      is_all_wide(source) &&
                      5 * hint(round_up(extent, lanes / 2)) <= 4 * hint(round_up(extent, lanes));
  return halves ? lanes / 2 : lanes;
}

bool may_vectorize(const Op& op, bool is_column, bool is_last) {
  if (!is_column || !op.target || op.column_axes == 0) return true;
  // A scatter's columns must run in order, since two indices may name one element. So must those of
  // a recurrence: a vector form would multiply its factors together first, which could overflow.
  if (op.reads.size() > 1) return false;
  return op.kind != OpKind::Scan || is_last;
}

}  // namespace

int lanes_for(const Dim& extent, const Target& target) {
  const int most = target.vector_bytes / 4;
  if (extent.is_symbolic() || hint(extent) >= most) return most;
  return static_cast<int>(std::bit_ceil(static_cast<uint64_t>(hint(extent))));
}

VectorAxis choose_vector_axis(const KernelSource& source) {
  const Kernel& kernel = source.kernel;
  Shape axes = kernel.rows;
  axes.append(kernel.columns.begin(), kernel.columns.end());
  // The axis that counts chunks is never vectorised, since the last chunk may be shorter.
  const size_t first = kernel.chunked_columns ? 1 : 0;

  VectorAxis best;
  for (size_t axis = axes.size(); axis-- > first;) {
    if (!may_vectorize(source.program.ops[kernel.ops.back()], axis >= kernel.rows.size(),
                       axis + 1 == axes.size()))
      continue;
    const int lanes = lanes_along(source, axes[axis]);
    const double cost = cost_of(source, axis, axes[axis], lanes_for(axes[axis], source.target));
    if (best.cost == 0 || cost < best.cost) best = {axis, lanes, cost};
  }
  return best;
}

}  // namespace gradfuse::detail::cpu
