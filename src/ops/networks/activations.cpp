#include <numbers>

#include "ops/toolkit.h"

namespace gradfuse {

using namespace detail;

namespace {

Tensor logistic(const Tensor& x) {
  return is_complex(x.dtype()) ? 1 / (1 + exp(-x)) : apply(Prim::Sigmoid, {x});
}

Tensor sigmoid_of(Inputs in, Settings) { return cast(logistic(widened(in[0])), in[0].dtype()); }

Tensor silu_of(Inputs in, Settings) {
  const Tensor x = widened(in[0]);
  return cast(x * logistic(x), in[0].dtype());
}

Tensor leaky_relu_of(Inputs in, Settings) {
  return where(in[0] > 0, in[0], cast(widened(in[0]) * in[1], in[0].dtype()));
}

// A branch that is not taken gets a harmless argument, or its infinite slope would make a NaN.

Tensor elu_of(Inputs in, Settings) {
  const Tensor x = widened(in[0]);
  return cast(where(x > 0, x, expm1(where(x > 0, 0, x)) * in[1]), in[0].dtype());
}

/// The inputs are the values, beta and the threshold.
Tensor softplus_of(Inputs in, Settings) {
  const Tensor x = widened(in[0]);
  const Tensor linear = x * in[1] > in[2];
  const Tensor t = where(linear, 0, x * in[1]);
  // With an exponent that is never positive, nothing overflows and no derivative cancels.
  const Tensor curved = where(t < 0, 0, t) + log1p(exp(where(t < 0, t, -t)));
  return cast(where(linear, x, curved / in[1]), in[0].dtype());
}

Tensor gelu_of(Inputs in, Settings approximate) {
  using namespace std::numbers;
  const Tensor x = widened(in[0]);
  // Capping the square at 1e4 changes no result, since `tanh` is flat long before |x| reaches 100.
  // Without the cap, the square could overflow and make the slope NaN.
  const auto cube = [&] { return minimum(x * x, 1e4) * x; };
  const Tensor step = approximate[0] != 0 ? tanh(sqrt2 * inv_sqrtpi * (x + 0.044715 * cube()))
                                          : erf(x * (sqrt2 / 2));
  return cast(x * (0.5 * (1 + step)), in[0].dtype());
}

Tensor log_sigmoid_of(const Tensor& x) {
  return where(x < 0, x, 0) - log1p(exp(where(x < 0, x, -x)));
}
Tensor hard_sigmoid_of(const Tensor& x) { return clamp(x + 3, 0, 6) / 6; }

}  // namespace

Tensor leaky_relu(const Operand& x, const LeakyReluOptions& given) {
  const LeakyReluOptions options = with_variables_read(given);
  return operation("leaky_relu", {x, options}, [&] {
    const Tensor value = x.tensor();
    require_floating(value);
    return composite("leaky_relu", leaky_relu_of,
                     {value, setting(value, "negative_slope", options.negative_slope)});
  });
}

Tensor sigmoid(const Operand& x) {
  return operation("sigmoid", {x},
                   [&] { return composite("sigmoid", sigmoid_of, {as_floating(x)}); });
}

Tensor silu(const Operand& x) {
  return operation("silu", {x}, [&] {
    const Tensor value = x.tensor();
    require_floating(value);
    return composite("silu", silu_of, {value});
  });
}

Tensor elu(const Operand& x, const EluOptions& given) {
  const EluOptions options = with_variables_read(given);
  return operation("elu", {x, options}, [&] {
    const Tensor value = x.tensor();
    require_floating(value);
    return composite("elu", elu_of, {value, setting(value, "alpha", options.alpha)});
  });
}

Tensor gelu(const Operand& x, const GeluOptions& options) {
  return operation("gelu", {x, options}, [&] {
    const Tensor value = x.tensor();
    require_floating(value);
    return composite("gelu", gelu_of, {value}, Axes(static_cast<int>(options.approximate)));
  });
}

Tensor softplus(const Operand& x, const SoftplusOptions& given) {
  const SoftplusOptions options = with_variables_read(given);
  return operation("softplus", {x, options}, [&] {
    const Tensor value = x.tensor();
    require_floating(value);
    return composite("softplus", softplus_of,
                     {value, setting(value, "beta", options.beta),
                      setting(value, "threshold", options.threshold)});
  });
}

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

}  // namespace gradfuse
