#pragma once

#include <functional>

#include "core/tensor_type.h"

namespace gradfuse::detail::codegen {

/// How a contraction wants its right operand to be packed.
struct Panel {
  /// The columns that lie side by side.
  int64_t columns;
  /// The depth is padded to a multiple of this.
  int64_t depth_step;
};

/// Every number in lowering and fusion that depends on the machine. A backend fills one in, so that
/// these passes can serve any target. No value here can make a result wrong, but those that cut up
/// reductions decide the order of sums. Costs are in simple vector instructions.
struct TargetPolicy {
  /// An elementwise value of constants and sizes that costs no more is recomputed by each reader.
  int most_free_cost;

  /// Reading the parts of a concatenation in place needs masked loads.
  struct Joins {
    /// The narrowest element that the target loads under a mask, if there is any.
    std::optional<size_t> least_item_bytes;
    /// Shorter rows are copied, since the readers of a join loop over each row on its own.
    int64_t least_row;
  } joins;

  struct Layouts {
    /// An axis with fewer elements than this leaves SIMD lanes idle.
    int64_t short_axis;
    /// An axis with this many is worth moving innermost, in place of a short one.
    int64_t long_axis;
    /// A strided copy is a transposition if both its axes, and the whole, have this many elements.
    int64_t least_transposed_side, least_transposed_elements;
    /// A strided operand that is read this many times over is gathered once.
    int64_t least_gathered_reuse;
  } layouts;

  /// How many columns each chunk of a reduction gets, or 0 if it needs no chunks. `is_across` says
  /// that neighbours in memory are in different rows, and `is_product` that it has two operands.
  int64_t (*chunk_columns)(int64_t rows, int64_t columns, bool is_across, bool is_product);
  /// Partial sums of more elements than this are added up at once, to free their memory.
  int64_t most_waiting_partial_sums;

  struct Contractions {
    /// For a result of this shape and dtype.
    std::function<Panel(const Shape&, DType)> panel;
    /// A convolution with fewer output channels in a group is a plain reduction.
    int64_t least_tiled_channels;
    /// Windows are copied only from images that have this many.
    int64_t least_copied_windows;
  } contractions;

  struct Fusion {
    /// The most ops in one kernel.
    int64_t most_ops;
    /// How many kernels apart two may be, and still be tried as one.
    int64_t merge_window;
    /// A stored value of this many bytes is recomputed by its readers, if that costs no more.
    int64_t least_recomputed_bytes;
    int most_recomputed_cost;
  } fusion;

  /// Which runs of small kernels become one that has no loops.
  struct Unrolling {
    /// The limits for one op: the elements of its result, and the terms that it computes.
    int64_t most_elements, most_terms;
    /// How many elements one instruction is expected to compute.
    int64_t elements_per_instruction;
    size_t least_kernels;
    int64_t most_cost;
  } unrolling;
};

}  // namespace gradfuse::detail::codegen
