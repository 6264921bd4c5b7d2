#pragma once

#include "autodiff/sweep.h"

namespace gradfuse::detail {

/// The lanes of a batch. Inside a branch, those that do not take it repeat the work of one that
/// does, so that they can cause no error. They must add nothing to the gradient of a value that all
/// lanes share, and a cotangent of zero is not enough for that: an infinite slope turns it into
/// NaN, and a custom rule into anything. So their gradient is cut where a shared value enters them.
struct Lanes {
  Lanes(Dim size, Tensor taking = {}) : size(std::move(size)), taking(std::move(taking)) {}

  /// `x`, which has a slice for each lane, with no gradient in the lanes that are left out.
  Tensor gated(const Tensor& x) const;
  /// The same, but those lanes get the values of the first lane that takes part.
  Tensor repeated(const Tensor& x) const;

  Dim size;
  /// Whether each lane takes part. Undefined if all do.
  Tensor taking;
};

/// Values of which some have a further first axis, with one slice for each lane of a batch.
struct Batch {
  Tensors values;
  Mask mapped;

  /// Gives that axis to the values in `wanted`, or to all.
  Tensors widened(const Lanes& lanes, const Mask* wanted = nullptr) const;
};

/// Applies a graph to each lane at once.
Batch evaluate_batched(const Graph& graph, const Batch& inputs, const Lanes& lanes);

Batch call_control_batched(const Control& control, const Batch& operands, const Lanes& lanes);

/// `by_lane`, a vector, repeated to the shape of `x`, which has a slice for each lane.
Tensor for_each_element_of(const Tensor& x, const Tensor& by_lane);

}  // namespace gradfuse::detail
