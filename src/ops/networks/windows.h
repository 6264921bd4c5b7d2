#pragma once

#include <string_view>

#include "core/tensor_state.h"

/// What convolution, pooling and interpolation share.
namespace gradfuse::detail {

/// An option's value for each of `rank` axes. Raises unless there is one for all or one for each,
/// and none is below `least`.
Shape per_axis(std::string_view option, const Shape& given, size_t rank, int64_t least);

/// The same, as plain numbers.
Axes fixed_per_axis(std::string_view option, const Shape& given, size_t rank, int64_t least);

/// Raises unless `x` has channels and `rank` axes after them, with or without a batch axis.
void require_image(const Tensor& x, size_t rank);

/// How windows slide along one axis.
struct Sliding {
  int64_t size, stride, dilation, before, after;

  Dim span() const { return (Dim(size) - 1) * dilation + 1; }
  Dim count(const Dim& length) const { return (length + before + after - span()) / stride + 1; }
};
using Slidings = SmallVector<Sliding, 3>;

/// Raises unless at least one window fits along each of the last axes of `x`.
void require_windows(const Tensor& x, const Slidings& axes);

/// To and from the settings of a composite.
Axes to_settings(const Slidings& axes);
Slidings to_slidings(std::span<const int64_t> settings);

/// A sample that an interpolation reads. Its position is a whole number, in the dtype of its
/// weight.
struct Tap {
  Tensor position, weight;
};

/// The two samples around each `place` for a straight line, or the four for Keys' cubic.
std::vector<Tap> taps_around(const Tensor& place, bool is_cubic);

}  // namespace gradfuse::detail
