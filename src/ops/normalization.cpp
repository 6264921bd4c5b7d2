#include <gradfuse/elementwise.h>
#include <gradfuse/normalization.h>
#include <gradfuse/reductions.h>

#include <limits>

#include "ops/operands.h"
#include "runtime/composite.h"
#include "runtime/values.h"

namespace gradfuse {

using namespace detail;

namespace {

/// The inputs are the values, the weight, the bias and eps.
template <bool Centre>
Tensor normalize(std::span<const Tensor> in, std::span<const int64_t> settings) {
  const Axes axes(settings.begin(), settings.end());
  Tensor x = widened(in[0]);
  if (Centre) x = x - mean(x, axes, {.keepdim = true});
  const Tensor scaled =
      x * rsqrt(mean(square(x), axes, {.keepdim = true}) + in[3]) * widened(in[1]);
  return cast(Centre ? scaled + widened(in[2]) : scaled, in[0].dtype());
}

/// A weight or a bias under `x`'s own sizes, or `absent` as a 0-d tensor.
Tensor parameter(std::string_view role, const Tensor& given, const TensorType& type,
                 double absent) {
  if (!given.defined()) return constant({type.dtype}, absent);
  if (given.shape() != type.shape) {
    fail<ShapeError>("the {} must have the shape {}, but got {}", role, type.shape, type_of(given));
  }
  if (given.dtype() != type.dtype && given.dtype() != working_dtype(type.dtype)) {
    fail<DTypeError>("the {} must be {}, but got {}", role, type.dtype, type_of(given));
  }
  return with_shape(given, type.shape);
}

Tensor over_last_axes(const char* name, CompositeBody body, const Tensor& x, const Shape& sizes,
                      const LayerNormOptions& options) {
  require_floating(x);
  const Shape& shape = x.shape();
  const size_t first = shape.size() - std::min(shape.size(), sizes.size());
  const TensorType last{x.dtype(), Shape(shape.begin() + first, shape.end())};
  if (sizes.empty() || last.shape != sizes) {
    fail<ShapeError>("normalized_shape must be the last sizes of {}, but got {}", type_of(x),
                     sizes);
  }
  Axes axes;
  for (size_t axis = first; axis < shape.size(); ++axis) axes.push_back(static_cast<int64_t>(axis));
  return composite(
      name, body,
      {x, parameter("weight", options.weight, last, 1), parameter("bias", options.bias, last, 0),
       constant({working_dtype(x.dtype())}, options.eps)},
      axes);
}

}  // namespace

Tensor layer_norm(const Operand& x, const Shape& normalized_shape,
                  const LayerNormOptions& options) {
  const OpScope op("layer_norm", x);
  return over_last_axes("layer_norm", normalize<true>, x.tensor(), normalized_shape, options);
}

Tensor rms_norm(const Operand& x, const Shape& normalized_shape, const RmsNormOptions& options) {
  const OpScope op("rms_norm", x);
  const Tensor value = x.tensor();
  const double epsilon = value.dtype() == float64 ? std::numeric_limits<double>::epsilon()
                                                  : std::numeric_limits<float>::epsilon();
  return over_last_axes("rms_norm", normalize<false>, value, normalized_shape,
                        {.weight = options.weight, .eps = options.eps.value_or(epsilon)});
}

}  // namespace gradfuse
