#include "nn/common.h"

#include <fmt/core.h>
#include <gradfuse/ops/elementwise.h>
#include <gradfuse/ops/factories.h>
#include <gradfuse/ops/random.h>
#include <gradfuse/ops/shape.h>

#include <algorithm>
#include <cmath>

namespace gradfuse::nn::common {
namespace {

void check_type(std::string_view name, const Shape& shape, DType dtype) {
  if (std::ranges::any_of(shape, [](const Dim& size) { return size < 0; }))
    throw ShapeError(
        fmt::format("{}: the sizes must not be negative, but got {}", name, to_string(shape)));
  if (!is_floating_point(dtype))
    throw DTypeError(
        fmt::format("{}: needs a floating-point dtype, but got {}", name, to_string(dtype)));
}

}  // namespace

Variable filled(std::string_view name, const Shape& shape, double value, DType dtype,
                const VariableOptions& options) {
  check_type(name, shape, dtype);
  return Variable(full(shape, value, {dtype}), options);
}

Variable scaled_uniform(std::string_view name, const Shape& shape, const Dim& fan_in, DType dtype) {
  check_type(name, shape, dtype);
  const double bound = fan_in == 0 ? 0 : 1 / std::sqrt(static_cast<double>(fan_in.specialize()));
  return Variable((rand(shape, {.dtype = dtype}) - 0.5) * (2 * bound));
}

double checked_probability(std::string_view name, double p) {
  if (p >= 0 && p <= 1) return p;
  throw Error(fmt::format("{}: the probability of dropout must be in [0, 1], but got {}", name, p));
}

Tensor steps_first(std::string_view name, const Tensor& x, bool batch_first) {
  if (x.dim() != 2 && x.dim() != 3)
    throw ShapeError(fmt::format("{}: a sequence must have two or three axes, but got {}", name,
                                 to_string(x.shape())));
  return x.dim() == 2 ? unsqueeze(x, 1) : batch_first ? transpose(x, 0, 1) : x;
}

Tensor arranged_like(const Tensor& model, const Tensor& result, bool batch_first) {
  return model.dim() == 2 ? squeeze(result, 1) : batch_first ? transpose(result, 0, 1) : result;
}

}  // namespace gradfuse::nn::common
