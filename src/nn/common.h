#pragma once

#include <gradfuse/operand.h>
#include <gradfuse/ops/linear.h>

#include <optional>
#include <string_view>

/// What all layers share. `name` is the layer's, for messages.
namespace gradfuse::nn::common {

/// These raise for a negative size, or a dtype that is not floating-point.
Variable filled(std::string_view name, const Shape& shape, double value, DType dtype,
                const VariableOptions& options = {});
/// Uniform within ±1/√fan_in.
Variable scaled_uniform(std::string_view name, const Shape& shape, const Dim& fan_in, DType dtype);

double checked_probability(std::string_view name, double p);

/// Undefined if there is none.
inline Tensor value_of(const std::optional<Variable>& variable) {
  return variable ? variable->value() : Tensor();
}

inline Tensor affine(const Operand& x, const Variable& weight,
                     const std::optional<Variable>& bias) {
  return bias ? linear(x, weight, *bias) : linear(x, weight);
}

/// A sequence as (steps, batch, features), and a result of that shape as the sequence was.
Tensor steps_first(std::string_view name, const Tensor& x, bool batch_first);
Tensor arranged_like(const Tensor& model, const Tensor& result, bool batch_first);

}  // namespace gradfuse::nn::common
