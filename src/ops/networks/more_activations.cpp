#include "ops/toolkit.h"

namespace gradfuse {

using namespace detail;

namespace {

Tensor log_sigmoid_of(const Tensor& x) {
  return where(x < 0, x, 0) - log1p(exp(where(x < 0, x, -x)));
}
Tensor hard_sigmoid_of(const Tensor& x) { return clamp(x + 3, 0, 6) / 6; }

}  // namespace

Tensor logsigmoid(const Operand& x) {
  return operation("logsigmoid", {x}, [&] {
    return pointwise(
        "logsigmoid", [](const Tensor& value) { return log_sigmoid_of(value); }, floats_in(x));
  });
}

Tensor mish(const Operand& x) {
  return operation("mish", {x}, [&] {
    return pointwise(
        "mish", [](const Tensor& value) { return value * tanh(-log_sigmoid_of(-value)); },
        floats_in(x));
  });
}

Tensor softsign(const Operand& x) {
  return operation("softsign", {x}, [&] {
    return pointwise(
        "softsign", [](const Tensor& value) { return value / (1 + abs(value)); }, floats_in(x));
  });
}

Tensor selu(const Operand& x) {
  return operation("selu", {x}, [&] {
    return pointwise(
        "selu",
        [](const Tensor& value) { return 1.0507009873554805 * elu(value, {1.6732632423543772}); },
        floats_in(x));
  });
}

Tensor hardsigmoid(const Operand& x) {
  return operation("hardsigmoid", {x}, [&] {
    return pointwise(
        "hardsigmoid", [](const Tensor& value) { return hard_sigmoid_of(value); }, floats_in(x));
  });
}

Tensor hardswish(const Operand& x) {
  return operation("hardswish", {x}, [&] {
    return pointwise(
        "hardswish", [](const Tensor& value) { return value * hard_sigmoid_of(value); },
        floats_in(x));
  });
}

Tensor relu6(const Operand& x) {
  return operation("relu6", {x}, [&] { return clamp(x, 0, 6); });
}

Tensor celu(const Operand& x, const EluOptions& given) {
  const EluOptions options = with_variables_read(given);
  return operation("celu", {x, options}, [&] {
    const Tensor value = floats_in(x);
    if (plain_value(options.alpha) == 0.0) fail("alpha must not be 0");
    const auto formula = [](const Tensor& own, const Tensor& alpha) {
      return where(own > 0, own, alpha * expm1(where(own > 0, 0, own) / alpha));
    };
    return pointwise("celu", formula, value, setting(value, "alpha", options.alpha));
  });
}

Tensor hardtanh(const Operand& x, const HardtanhOptions& options) {
  return operation("hardtanh", {x, options}, [&] {
    if (options.min_val > options.max_val)
      fail("min_val must not be above max_val, but got {} and {}", options.min_val,
           options.max_val);
    const Tensor value = x.tensor();
    return cast(clamp(value, options.min_val, options.max_val), value.dtype());
  });
}

Tensor prelu(const Operand& x, const Operand& weight) {
  return operation("prelu", {x, weight}, [&] {
    const Tensor value = floats_in(x), slopes = weight.tensor();
    if (slopes.dim() > 1 ||
        (!is_one(slopes.numel()) && (value.dim() < 2 || slopes.numel() != value.size(1))))
      fail<ShapeError>("needs one slope, or one for each channel of {}, but got {}", type_of(value),
                       type_of(slopes));
    const Tensor spread =
        is_one(slopes.numel()) ? with_shape(slopes, {}) : along_axis(slopes, value.shape(), 1);
    return pointwise(
        "prelu",
        [](const Tensor& own, const Tensor& slope) { return where(own > 0, own, own * slope); },
        value, cast(spread, value.dtype()));
  });
}

Tensor glu(const Operand& x, int64_t dim) {
  return operation("glu", {x, dim}, [&] {
    const Tensor value = floats_in(x);
    const Dim half = value.size(dim) / 2;
    if (2 * half != value.size(dim))
      fail<ShapeError>("needs an even size along axis {}, but got {}", dim, type_of(value));
    return pointwise(
        "glu", [](const Tensor& a, const Tensor& b) { return a * sigmoid(b); },
        narrow(value, dim, 0, half), narrow(value, dim, half, half));
  });
}

Tensor softmin(const Operand& x, int64_t dim) {
  return operation("softmin", {x, dim}, [&] { return softmax(-x, dim); });
}

Tensor dropout2d(const Operand& x, double p, const DropoutOptions& options) {
  return operation("dropout2d", {x, p, options}, [&] {
    const Tensor value = x.tensor();
    Shape shape = value.shape();
    if (shape.size() < 2)
      fail<ShapeError>("needs a batch axis and channels, but got {}", type_of(value));
    std::fill(shape.begin() + 2, shape.end(), 1);
    const Tensor factors = dropout(constant({value.dtype(), shape}, true), p, options);
    return where(factors == 0, false, value * factors);
  });
}

}  // namespace gradfuse
