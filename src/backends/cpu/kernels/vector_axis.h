#pragma once

#include "backends/cpu/kernels/kernel_code.h"

namespace gradfuse::detail::cpu {

struct VectorAxis {
  /// An index into the kernel's row axes followed by its column axes.
  size_t axis = 0;
  int lanes = 1;
  /// About how many instructions the kernel then takes for each of its steps.
  double cost = 0;
  /// Set if the vectors run across rows, but the kernel's one reduction reads along them. It then
  /// keeps a vector of totals for each row, and transposes those as it adds up their lanes. That
  /// suits rows that are too short to pay for adding up the lanes of each on its own.
  bool sums_rows_together = false;
};

/// The cheapest axis to vectorise a row kernel along. It is not always the last: a short last axis
/// wastes lanes, and a strided one needs gathers.
VectorAxis choose_vector_axis(const KernelSource& source);

/// Enough lanes for a register of 32-bit elements, or fewer for a short axis.
int lanes_for(const Dim& extent, const Target& target);

/// Lanes for several registers at once, if that pays for a large kernel along an axis of this
/// extent. Their chains of dependent instructions then overlap.
int interleaved_lanes(const KernelSource& source, const Dim& extent, int lanes);

/// Whether a read with this stride loads two whole vectors and keeps every other element, which is
/// faster than a gather.
inline bool loads_pairs(const Dim& stride, DType dtype, const Target& target) {
  return is(stride, 2) && itemsize(dtype) >= 4 && target.masks != Target::Masks::None;
}

/// The update of the same kernel whose elements alternate with those of `id` along `axis`. The two
/// are stored as one run, and not lane by lane.
std::optional<OpId> store_partner(const KernelSource& source, OpId id, size_t axis);

}  // namespace gradfuse::detail::cpu
