#include <gradfuse/activations.h>
#include <gradfuse/elementwise.h>

#include "ops/operands.h"
#include "runtime/composite.h"
#include "runtime/values.h"

namespace gradfuse {

using namespace detail;

namespace {

/// Only a number that is not positive is exponentiated. Unlike `abs`, the choice has a slope at 0.
Tensor logistic(const Tensor& x) {
  const Tensor negative = x < 0;
  const Tensor small = exp(where(negative, x, -x));
  return where(negative, small, 1) / (1 + small);
}

Tensor sigmoid_of(std::span<const Tensor> in, std::span<const int64_t>) {
  return cast(logistic(widened(in[0])), in[0].dtype());
}

Tensor silu_of(std::span<const Tensor> in, std::span<const int64_t>) {
  const Tensor x = widened(in[0]);
  return cast(x * logistic(x), in[0].dtype());
}

Tensor leaky_relu_of(std::span<const Tensor> in, std::span<const int64_t>) {
  return where(in[0] > 0, in[0], cast(widened(in[0]) * in[1], in[0].dtype()));
}

}  // namespace

Tensor leaky_relu(const Operand& x, const LeakyReluOptions& options) {
  const OpScope op("leaky_relu", x);
  const Tensor value = x.tensor();
  require_floating(value);
  const Tensor slope = constant({working_dtype(value.dtype())}, options.negative_slope);
  return composite("leaky_relu", leaky_relu_of, {value, slope});
}

Tensor sigmoid(const Operand& x) {
  const OpScope op("sigmoid", x);
  return composite("sigmoid", sigmoid_of, {as_floating(x)});
}

Tensor silu(const Operand& x) {
  const OpScope op("silu", x);
  const Tensor value = x.tensor();
  require_floating(value);
  return composite("silu", silu_of, {value});
}

}  // namespace gradfuse
