#pragma once

#include "autodiff/sweep.h"

namespace gradfuse::detail {

/// The axis that `vmap` maps over: how many examples there are, and which of them take part.
///
/// Inside a branch, the examples that do not take it repeat the work of one that does, so that they
/// can cause no error. They must add nothing to the gradient of a value that all examples share. A
/// cotangent of zero is not enough for that: an infinite slope turns it into NaN, and a custom rule
/// into anything. So their gradient is cut where a shared value enters them.
struct MappedAxis {
  MappedAxis(Dim size, Tensor taking = {}) : size(std::move(size)), taking(std::move(taking)) {}

  /// `x`, which has a slice for each example, with no gradient in the examples that are left out.
  Tensor gated(const Tensor& x) const;
  /// The same, but those examples get the values of the first example that takes part.
  Tensor repeated(const Tensor& x) const;

  Dim size;
  /// Whether each example takes part. Undefined if all do.
  Tensor taking;
};

/// Values of which some have a further first axis, with one slice for each example of a batch.
struct Batch {
  Tensors values;
  Mask mapped;

  /// The values, with that axis added by broadcasting to each of the `wanted` ones that lacks it.
  /// Null means all.
  Tensors with_mapped_axis(const MappedAxis& examples, const Mask* wanted = nullptr) const;
};

/// Applies a graph to each example at once.
Batch evaluate_batched(const Graph& graph, const Batch& inputs, const MappedAxis& examples);

/// Rewrites a body to run on a whole batch. The outputs marked in `outputs`, or all if it is null,
/// get the axis of examples. If `taking` is set, the new body has a further input at that position,
/// which says whether each example takes part.
Graph batched_body(const Graph& body, Mask inputs, const Dim& size, std::optional<size_t> taking,
                   const Mask* outputs = nullptr);

Batch call_control_batched(const Control& control, const Batch& operands,
                           const MappedAxis& examples);

// The `BatchingRule`s of the table.

/// For a primitive that treats its leading axes alike, and names none.
Tensors with_same_attributes(Prim prim, const Batch& in, Attributes attributes,
                             const MappedAxis& examples);
/// For one with an `axis`.
Tensors along_next_axis(Prim prim, const Batch& in, Attributes attributes,
                        const MappedAxis& examples);
/// For one with an `attr::NewShape`.
Tensors with_longer_shape(Prim prim, const Batch& in, Attributes attributes,
                          const MappedAxis& examples);
Tensors batch_permutation(Prim prim, const Batch& in, Attributes attributes,
                          const MappedAxis& examples);
Tensors batch_reduction(Prim prim, const Batch& in, Attributes attributes,
                        const MappedAxis& examples);
Tensors batch_gather(Prim prim, const Batch& in, Attributes attributes, const MappedAxis& examples);
Tensors batch_solve(Prim prim, const Batch& in, Attributes attributes, const MappedAxis& examples);
Tensors batch_product(Prim prim, const Batch& given, Attributes attributes,
                      const MappedAxis& examples);

/// `by_example`, a vector, repeated to the shape of `x`, which has a slice for each example.
Tensor for_each_element_of(const Tensor& x, const Tensor& by_example);

}  // namespace gradfuse::detail
