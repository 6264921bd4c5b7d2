#include <fmt/core.h>
#include <gradfuse/elementwise.h>
#include <gradfuse/linear.h>
#include <gradfuse/nn.h>
#include <gradfuse/random.h>

#include <cmath>

namespace gradfuse::nn {
namespace {

Variable initial(const Shape& shape, int64_t in_features, DType dtype) {
  if (in_features < 0 || shape[0] < 0) {
    throw ShapeError(fmt::format("Linear: the sizes must not be negative, but got {} and {}",
                                 in_features, to_string(shape[0])));
  }
  if (!is_floating_point(dtype)) {
    throw DTypeError(
        fmt::format("Linear: needs a floating-point dtype, but got {}", to_string(dtype)));
  }
  const double bound = in_features == 0 ? 0 : 1 / std::sqrt(static_cast<double>(in_features));
  return Variable((rand(shape, {.dtype = dtype}) - 0.5) * (2 * bound));
}

}  // namespace

Linear::Linear(const Dim& in_features, const Dim& out_features, const LinearOptions& options)
    : weight(initial({out_features, in_features}, in_features.specialize(), options.dtype)) {
  if (options.bias) bias = initial(out_features, in_features.specialize(), options.dtype);
}

Tensor Linear::forward(const Operand& x) const {
  return bias ? linear(x, weight, *bias) : linear(x, weight);
}

}  // namespace gradfuse::nn
