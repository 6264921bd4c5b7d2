#pragma once

#include "autodiff/sweep.h"

namespace gradfuse::detail {

/// Values of which some have a further first axis, with one slice for each lane of a batch.
struct Batch {
  Tensors values;
  Mask mapped;

  /// Gives that axis to the values in `wanted`, or to all.
  Tensors widened(const Dim& size, const Mask* wanted = nullptr) const;
};

/// Applies a graph to each of `size` lanes at once.
Batch evaluate_batched(const Graph& graph, const Batch& inputs, const Dim& size);

/// One primitive, of whose operands at least one is mapped. So is the result.
Tensor apply_batched(Prim prim, const Batch& operands, Attributes attributes, const Dim& size);

Batch call_control_batched(const Control& control, const Batch& operands, const Dim& size);

}  // namespace gradfuse::detail
