#include <gradfuse/ops/activations.h>
#include <gradfuse/ops/elementwise.h>
#include <gradfuse/ops/indexing.h>
#include <gradfuse/ops/windows.h>

#include <cmath>

#include "ops/catalog/operation.h"
#include "ops/operands.h"
#include "ops/primitives.h"
#include "ops/windows.h"
#include "runtime/dispatch/apply.h"
#include "runtime/dispatch/values.h"

namespace gradfuse {

using namespace detail;

namespace {

Shape result_sizes(const Tensor& x, const InterpolateOptions& options) {
  const size_t rank = x.shape().size() - 2;
  const std::vector<double>& factors = options.scale_factor;
  if (options.size.empty() == factors.empty())
    fail("needs one of size and scale_factor, but got {}", factors.empty() ? "neither" : "both");
  if (factors.empty()) return per_axis("size", options.size, rank, 1);
  if (factors.size() != 1 && factors.size() != rank) {
    fail<ShapeError>("scale_factor must be one number or a list of {}, but got {}", rank,
                     factors.size());
  }
  Shape sizes;
  for (size_t i = 0; i < rank; ++i) {
    const double factor = factors[i % factors.size()];
    const Dim& length = x.shape()[2 + i];
    if (!(factor > 0)) fail<ShapeError>("scale_factor must be positive, but got {}", factor);
    // A whole factor keeps a size symbolic.
    sizes.push_back(factor == std::floor(factor) ? length * to_integer(factor)
                                                 : Dim(to_integer(length * factor)));
  }
  return per_axis("the scaled size", sizes, rank, 1);
}

/// Coordinates are computed as PyTorch does, since a rounding can decide which sample is nearest.
Tensor resample(const Tensor& x, size_t axis, const Dim& count, std::optional<double> factor,
                const InterpolateOptions& options) {
  const bool nearest = options.mode == Interpolation::Nearest;
  const DType real = nearest ? float32 : x.dtype();
  const Dim length = x.shape()[axis];
  const auto number = [&](const Operand& value) { return cast(value, real); };
  const auto samples = [&](const Tensor& places) {
    return index_select(x, static_cast<int64_t>(axis), minimum(places, length - 1));
  };
  const Tensor steps = cast(positions_along(count, 0), real);
  const Tensor scale = factor ? number(1 / *factor) : number(length) / number(count);
  if (nearest) return samples(cast(steps * scale, int64));

  const Tensor place = options.align_corners
                           ? steps * (number(length - 1) / maximum(number(count - 1), 1))
                           : relu((steps + 0.5) * scale - 0.5);
  const Tensor below = cast(place, int64);
  const Tensor first = samples(below);
  const Tensor share = along_axis(place - floor(place), first.shape(), axis);
  return first * (1 - share) + samples(below + 1) * share;
}

}  // namespace

Tensor interpolate(const Operand& x, const InterpolateOptions& options) {
  return operation("interpolate", {x, options}, [&] {
    const Tensor value = x.tensor();
    const bool nearest = options.mode == Interpolation::Nearest;
    const auto linear_axes = static_cast<int64_t>(options.mode);
    if (nearest ? value.dim() < 3 : value.dim() != 2 + linear_axes) {
      fail<ShapeError>("this mode needs {} axes, but got {}",
                       nearest ? "at least 3" : std::to_string(2 + linear_axes), type_of(value));
    }
    if (nearest && options.align_corners)
      fail("align_corners needs a linear mode, but got nearest");
    if (!nearest && value.dtype() != uint8) require_floating(value);
    per_axis("the input's size", Shape(value.shape().begin() + 2, value.shape().end()),
             value.shape().size() - 2, 1);

    const Shape sizes = result_sizes(value, options);
    const std::vector<double>& factors = options.scale_factor;
    Tensor y = nearest ? value : cast(value, working_dtype(value.dtype()));
    for (size_t i = sizes.size(); i-- > 0;) {
      // In its linear modes, PyTorch copies an axis that keeps its size, whatever the factor.
      if (!nearest && sizes[i] == value.shape()[2 + i]) continue;
      y = resample(y, 2 + i, sizes[i],
                   factors.empty() ? std::nullopt : std::optional(factors[i % factors.size()]),
                   options);
    }
    return (y.dtype() == value.dtype() || value.dtype() != uint8 ? y : floor(y + 0.5))
        .to(value.dtype());
  });
}

}  // namespace gradfuse
