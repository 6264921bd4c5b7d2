#pragma once

#include "onnx/call.h"

namespace gradfuse::detail::importer {

/// How a window moves along the axes after the batch and the channels.
struct WindowLayout {
  /// From the kernel's sizes and a node's attributes. `image` has the sizes that "auto_pad" suits
  /// the padding to.
  WindowLayout(const Call& call, Shape sizes, const Shape& image = {});

  size_t rank() const { return kernel.size(); }
  /// How many elements a window reaches over.
  Dim span(size_t axis) const { return (kernel[axis] - 1) * dilation[axis] + 1; }
  /// How many windows fit along an axis of this size, once it is padded.
  Dim count(size_t axis, const Dim& size) const {
    return (size + before[axis] + after[axis] - span(axis)) / stride[axis] + 1;
  }
  /// `x` with `before` and `after` around its last axes. A negative width crops.
  Tensor padded(const Tensor& x, const Operand& value = 0) const;

  Shape kernel, stride, dilation, before, after;
};

/// The sizes after the batch and the channels.
Shape image_sizes(const Tensor& x);

/// The one of three functions, for signals, images and volumes, that suits the rank.
template <class Function>
Function for_rank(size_t rank, Function one, Function two, Function three) {
  if (rank < 1 || rank > 3)
    fail<ShapeError>("needs 1 to 3 axes after the channels, but got {}", rank);
  return rank == 1 ? one : rank == 2 ? two : three;
}

}  // namespace gradfuse::detail::importer
