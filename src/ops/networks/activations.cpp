#include <gradfuse/ops/activations.h>
#include <gradfuse/ops/elementwise.h>
#include <gradfuse/ops/random.h>

#include <numbers>

#include "ops/catalog/operation.h"
#include "ops/operands.h"
#include "runtime/dispatch/apply.h"
#include "runtime/dispatch/composite.h"
#include "runtime/dispatch/values.h"
#include "runtime/phase.h"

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

/// The inputs are the values, uniform numbers, p and the scale.
Tensor dropout_of(Inputs in, Settings) {
  return where(in[1] < in[2], 0, cast(widened(in[0]) * in[3], in[0].dtype()));
}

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

Tensor dropout(const Operand& x, double p, const DropoutOptions& options) {
  return operation("dropout", {x, p, options}, [&] {
    const Tensor value = x.tensor();
    if (!(p >= 0) || p > 1) fail("the probability must be in [0, 1], but got {}", p);
    if (p == 0 || !is_training(options.training)) return apply(Prim::Alias, {value});
    require_floating(value);
    const Tensor uniform = rand(value.shape(), {.generator = options.generator});
    return composite(
        "dropout", dropout_of,
        {value, uniform, constant({float32}, p), setting(value, p == 1 ? 0 : 1 / (1 - p))});
  });
}

}  // namespace gradfuse
