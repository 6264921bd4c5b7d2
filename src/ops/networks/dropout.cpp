#include "ops/toolkit.h"
#include "runtime/phase.h"

namespace gradfuse {

using namespace detail;

namespace {

/// The inputs are the values, uniform numbers, p and the scale.
Tensor dropout_of(Inputs in, Settings) {
  return where(in[1] < in[2], 0, cast(widened(in[0]) * in[3], in[0].dtype()));
}

}  // namespace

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
