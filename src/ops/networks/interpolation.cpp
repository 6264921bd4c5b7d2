#include <gradfuse/ops/activations.h>
#include <gradfuse/ops/elementwise.h>
#include <gradfuse/ops/indexing.h>
#include <gradfuse/ops/windows.h>

#include <cmath>

#include "ops/catalog/operation.h"
#include "ops/networks/windows.h"
#include "ops/operands.h"
#include "ops/primitives.h"
#include "ops/toolkit.h"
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

bool is_nearest(Interpolation mode) {
  return mode == Interpolation::Nearest || mode == Interpolation::NearestExact;
}

/// Coordinates are computed as PyTorch does, since a rounding can decide which sample is nearest.
Tensor resample(const Tensor& x, size_t axis, const Dim& count, std::optional<double> factor,
                const InterpolateOptions& options) {
  const bool nearest = is_nearest(options.mode);
  const DType real = nearest ? float32 : x.dtype();
  const Dim length = x.shape()[axis];
  const auto number = [&](const Operand& value) { return cast(value, real); };
  const auto samples = [&](const Tensor& places) {
    return index_select(x, static_cast<int64_t>(axis), clamp(places, 0, length - 1));
  };
  const Tensor steps = cast(positions_along(count, 0), real);
  const Tensor scale = factor ? number(1 / *factor) : number(length) / number(count);
  if (nearest)
    return samples(
        cast((options.mode == Interpolation::Nearest ? steps : steps + 0.5) * scale, int64));
  Tensor place = options.align_corners
                     ? steps * (number(length - 1) / maximum(number(count - 1), 1))
                     : (steps + 0.5) * scale - 0.5;
  const bool is_cubic = options.mode == Interpolation::Bicubic;
  if (!is_cubic) place = relu(place);
  Tensor total;
  for (const auto& [position, weight] : taps_around(place, is_cubic)) {
    const Tensor own = samples(cast(position, int64));
    const Tensor term = own * along_axis(weight, own.shape(), axis);
    total = total.defined() ? total + term : term;
  }
  return total;
}

void check_mode(const Tensor& x, const InterpolateOptions& options) {
  const bool takes_any_rank = is_nearest(options.mode) || options.mode == Interpolation::Area;
  const int64_t rank =
      options.mode == Interpolation::Bicubic ? 4 : 2 + static_cast<int64_t>(options.mode);
  if (takes_any_rank ? x.dim() < 3 : x.dim() != rank)
    fail<ShapeError>("this mode needs {} axes, but got {}",
                     takes_any_rank ? "at least 3" : std::to_string(rank), type_of(x));
  if (takes_any_rank && options.align_corners)
    fail("align_corners needs a linear or cubic mode, but got {}",
         names_of(options.mode)[static_cast<size_t>(options.mode)]);
  if (!is_nearest(options.mode) && x.dtype() != uint8) require_floating(x);
}

}  // namespace

Tensor interpolate(const Operand& x, const InterpolateOptions& options) {
  return operation("interpolate", {x, options}, [&] {
    const Tensor value = x.tensor();
    check_mode(value, options);
    const bool nearest = is_nearest(options.mode);
    per_axis("the input's size", Shape(value.shape().begin() + 2, value.shape().end()),
             value.shape().size() - 2, 1);

    const Shape sizes = result_sizes(value, options);
    if (options.mode == Interpolation::Area) {
      constexpr std::array pools = {adaptive_avg_pool1d, adaptive_avg_pool2d, adaptive_avg_pool3d};
      return pools[std::min(sizes.size(), pools.size()) - 1](value, sizes);
    }
    const std::vector<double> factors =
        options.recompute_scale_factor ? std::vector<double>() : options.scale_factor;
    Tensor y = nearest ? value : cast(value, working_dtype(value.dtype()));
    for (size_t i = sizes.size(); i-- > 0;) {
      // In its linear modes, PyTorch copies an axis that keeps its size, whatever the factor.
      if (!nearest && options.mode != Interpolation::Bicubic && sizes[i] == value.shape()[2 + i])
        continue;
      y = resample(y, 2 + i, sizes[i],
                   factors.empty() ? std::nullopt : std::optional(factors[i % factors.size()]),
                   options);
    }
    return (y.dtype() == value.dtype() || value.dtype() != uint8 ? y
                                                                 : floor(clamp(y, 0, 255) + 0.5))
        .to(value.dtype());
  });
}

}  // namespace gradfuse
