#include <gradfuse/elementwise.h>
#include <gradfuse/random.h>

#include <array>

#include "ops/operands.h"
#include "runtime/apply.h"
#include "runtime/composite.h"
#include "runtime/draws.h"
#include "runtime/values.h"

namespace gradfuse {

using namespace detail;

namespace {

int precision_of(DType dtype) {
  return std::array{11, 8, 24, 53}[static_cast<size_t>(dtype) - static_cast<size_t>(float16)];
}

/// Element `i` of draw `d` comes from `threefry(threefry(seed, d), i)`. Its low bits, as many as
/// the dtype holds exactly, are the fraction. Seeds depend on this never changing.
Tensor uniform(std::span<const Tensor> inputs, std::span<const int64_t>) {
  const TensorType& type = type_of(inputs[2]);
  const Tensor key = apply(Prim::RandomBits, inputs.first(2));
  const Tensor bits =
      apply(Prim::RandomBits, {broadcast_to(key, type.shape), positions_along(type.shape, 0)});

  // Multiplying wraps, which moves the low bits to the top and leaves a signed fraction.
  const int precision = precision_of(type.dtype);
  const Tensor top = cast(bits * (int64_t{1} << (64 - precision)), working_dtype(type.dtype));
  return cast(top * 0x1p-64 + 0.5, type.dtype);
}

}  // namespace

Tensor rand(const Shape& shape, const RandomOptions& options, Location where) {
  const OpScope op("rand", where);
  check_shape(shape);
  const DType dtype = options.dtype.value_or(float32);
  if (!is_floating_point(dtype))
    fail<DTypeError>("needs a floating-point dtype, but got {}", dtype);
  const auto [seed, draw] = reserve_draws(options.generator.value_or(default_generator()), 1);
  const Tensor model = constant({dtype, product(shape)}, false);
  return with_shape(composite("rand", uniform, {seed, draw, model}), shape);
}

}  // namespace gradfuse
