#include <fmt/core.h>
#include <gradfuse/ops/elementwise.h>
#include <gradfuse/ops/factories.h>
#include <gradfuse/training/init.h>

#include <algorithm>
#include <cmath>

namespace gradfuse::nn::init {
namespace {

RandomOptions draws_for(const char* name, const Variable& x,
                        const std::optional<Generator>& generator) {
  if (!is_floating_point(x.dtype()))
    throw DTypeError(
        fmt::format("{}: needs a floating-point variable, but got {}", name, to_string(x.dtype())));
  return {promote_types(x.dtype(), float32), generator};
}

double fan(const char* name, const Variable& weight, bool out) {
  if (weight.dim() < 2)
    throw ShapeError(fmt::format("{}: needs a weight with two axes or more, but got {}", name,
                                 to_string(weight.shape())));
  Dim count = weight.size(out ? 0 : 1);
  for (int64_t axis = 2; axis < weight.dim(); ++axis) count = count * weight.size(axis);
  return static_cast<double>(std::max<int64_t>(count.specialize(), 1));
}

double deviation(const char* name, const Variable& weight, const XavierOptions& options) {
  return options.gain / std::sqrt((fan(name, weight, false) + fan(name, weight, true)) / 2);
}

double deviation(const char* name, const Variable& weight, const KaimingOptions& options) {
  return options.gain / std::sqrt(fan(name, weight, options.fan_out));
}

}  // namespace

void constant(const Variable& x, const Operand& value) {
  x.assign(full(x.shape(), value, {x.dtype()}));
}

void uniform(const Variable& x, double low, double high,
             const std::optional<Generator>& generator) {
  if (!(low <= high))
    throw Error(fmt::format("uniform: low must not be above high, but got {} and {}", low, high));
  x.assign(
      (low + (high - low) * rand(x.shape(), draws_for("uniform", x, generator))).to(x.dtype()));
}

void normal(const Variable& x, double mean, double std, const std::optional<Generator>& generator) {
  if (!(std >= 0)) throw Error(fmt::format("normal: std must not be negative, but got {}", std));
  x.assign((mean + std * randn(x.shape(), draws_for("normal", x, generator))).to(x.dtype()));
}

void xavier_uniform(const Variable& weight, const XavierOptions& options) {
  const double bound = std::numbers::sqrt3 * deviation("xavier_uniform", weight, options);
  uniform(weight, -bound, bound, options.generator);
}

void xavier_normal(const Variable& weight, const XavierOptions& options) {
  normal(weight, 0, deviation("xavier_normal", weight, options), options.generator);
}

void kaiming_uniform(const Variable& weight, const KaimingOptions& options) {
  const double bound = std::numbers::sqrt3 * deviation("kaiming_uniform", weight, options);
  uniform(weight, -bound, bound, options.generator);
}

void kaiming_normal(const Variable& weight, const KaimingOptions& options) {
  normal(weight, 0, deviation("kaiming_normal", weight, options), options.generator);
}

}  // namespace gradfuse::nn::init
