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
/// A longer row hides the cost of adding up its lanes.
constexpr int64_t longest_rows_together = 128;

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
  if (store_partner(source, id, axis)) {
    cost += cost_of_pairs;
  } else if (op.target) {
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

/// As `cost_of`, with `VectorAxis::sums_rows_together`. Returns nothing if that is not possible.
std::optional<double> cost_of_rows_together(const KernelSource& source, size_t axis) {
  const Kernel& kernel = source.kernel;
  if (kernel.columns.size() != 1 || kernel.chunked_columns ||
      hint(kernel.columns[0]) > longest_rows_together)
    return std::nullopt;
  const int lanes = lanes_for(kernel.rows[axis], source.target);
  const auto columns = static_cast<double>(std::max<int64_t>(hint(kernel.columns[0]), 1));
  int reductions = 0;
  double total = 0;
  for (const OpId id : kernel.ops) {
    const Op& op = source.program.ops[id];
    if (!kernel.is_wide(op)) {
      total += step_cost(source, id, axis, lanes) / lanes;
      continue;
    }
    const auto is_contiguous = [&](const Read& read) {
      const std::optional<View> view = kernel.over_axes(op, read.view);
      return !kernel.has(read.source) && view && is(view->strides.back(), 1);
    };
    if (op.kind != OpKind::Reduce || ++reductions > 1 ||
        !std::ranges::all_of(op.reads, is_contiguous))
      return std::nullopt;
    // Its vectors have half the usual lanes, and adding up those of a row takes about 2 shuffles.
    const int own = source.target.vector_bytes / 8;
    total += step_cost(source, id, axis + 1, own) * std::ceil(columns / own) / 2 + 2;
  }
  return total / columns;
}

int whole_lanes(const Dim& extent) {
  return static_cast<int>(std::bit_ceil(static_cast<uint64_t>(hint(extent))));
}

/// Whether one long vector should cover a short axis of rows that a product with a vector reads
/// across. Its totals are then several registers, and the matrix is read once, from front to back.
bool takes_whole_axis(const KernelSource& source, size_t axis) {
  constexpr int64_t most_lanes = 32, least_columns = 32;
  const Kernel& kernel = source.kernel;
  if (axis >= kernel.rows.size() || kernel.rows[axis].is_symbolic() ||
      hint(kernel.rows[axis]) > most_lanes || hint(product(kernel.columns)) < least_columns ||
      source.target.masks == Target::Masks::None)
    return false;
  return std::ranges::all_of(kernel.ops, [&](OpId id) {
    const Op& op = source.program.ops[id];
    const auto is_across = [&](const Read& read) {
      const std::optional<View> view = kernel.over_axes(op, read.view);
      return view && (is(view->strides[axis], 0) || is(view->strides[axis], 1));
    };
    return kernel.is_wide(op) ? op.kind == OpKind::Reduce && op.reads.size() == 2 &&
                                    std::ranges::all_of(op.reads, is_across)
                              : KernelBuilder::cost(op) <= info(Prim::Sum).cost;
  });
}

/// Whether the kernel is a scatter whose indices differ along `axis`.
bool scatters_along(const KernelSource& source, size_t axis) {
  const Op& op = source.program.ops[source.kernel.ops.back()];
  if (op.kind != OpKind::Update || op.reads.size() < 2 || op.column_axes == 0) return false;
  const std::optional<View> index = source.kernel.over_axes(op, op.reads[1].view);
  return index && !is(index->strides[axis], 0);
}

bool may_vectorize(const Op& op, bool is_column, bool is_last) {
  if (!is_column || !op.target || op.column_axes == 0) return true;
  // A scatter's columns must run in order, since two indices may name one element. So must those of
  // a recurrence: a vector form would multiply its factors together first, which could overflow.
  if (op.reads.size() > 1) return false;
  return op.kind != OpKind::Scan || is_last;
}

}  // namespace

std::optional<OpId> store_partner(const KernelSource& source, OpId id, size_t axis) {
  const Op& op = source.program.ops[id];
  if (!op.writes_part() || !op.target) return std::nullopt;
  const std::optional<View> view = source.kernel.over_axes(op, op.target->view);
  if (!view || axis >= view->strides.size() ||
      !loads_pairs(view->strides[axis], op.dtype, source.target))
    return std::nullopt;
  for (const OpId other : source.kernel.ops) {
    if (source.program.interleaves(std::min(id, other), std::max(id, other))) return other;
  }
  return std::nullopt;
}

int lanes_for(const Dim& extent, const Target& target) {
  const int most = target.vector_bytes / 4;
  if (extent.is_symbolic() || hint(extent) >= most) return most;
  return static_cast<int>(std::bit_ceil(static_cast<uint64_t>(hint(extent))));
}

int interleaved_lanes(const KernelSource& source, const Dim& extent, int lanes) {
  constexpr int64_t least_steps = int64_t{1} << 17;
  constexpr int most_lanes = 32, least_cost = 20, most_cost = 150;
  const Kernel& kernel = source.kernel;
  if (lanes * 4 != source.target.vector_bytes ||
      hint(product(kernel.rows)) * hint(product(kernel.columns)) <
          least_steps / (kernel.contraction ? 8 : 1))
    return lanes;
  int cost = 0;
  bool has_short_sum = false;
  for (const OpId id : kernel.ops) {
    const Op& op = source.program.ops[id];
    if (op.kind == OpKind::Scan || op.kind == OpKind::Fetch ||
        (itemsize(op.dtype) == 8 && !op.is_short_sum))
      return lanes;
    cost += KernelBuilder::cost(op);
    has_short_sum = has_short_sum || op.is_short_sum;
  }
  int times = has_short_sum ? 4 : kernel.contraction ? 2 : 1;
  if (cost >= least_cost) times = cost <= most_cost ? 2 : 1;
  const auto wastes = [&](int wide) {
    return 16 * hint(round_up(extent, wide)) > 17 * hint(round_up(extent, lanes));
  };
  while (times > 1 && (times * lanes > most_lanes || wastes(times * lanes))) times /= 2;
  return times * lanes;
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
    if (scatters_along(source, axis)) {
      // Each lane would be stored on its own, so this is the last resort, and takes no vectors.
      if (best.cost == 0) best = {axis, 1, cost_of(source, axis, axes[axis], 1)};
      continue;
    }
    const double cost = cost_of(source, axis, axes[axis], lanes_for(axes[axis], source.target));
    if (best.cost == 0 || cost < best.cost)
      best = {axis, takes_whole_axis(source, axis) ? whole_lanes(axes[axis]) : lanes, cost};
    if (axis + 1 != kernel.rows.size() || lanes < 4) continue;
    const std::optional<double> together = cost_of_rows_together(source, axis);
    if (together && *together < best.cost) best = {axis, lanes, *together, true};
  }
  if (!best.sums_rows_together && !axes.empty())
    best.lanes = interleaved_lanes(source, axes[best.axis], best.lanes);
  return best;
}

}  // namespace gradfuse::detail::cpu
