#pragma once

#include "ir/view.h"
#include "ops/operands.h"
#include "runtime/dispatch/composite.h"

/// Elementwise operations of several steps.
namespace gradfuse::detail {

/// Broadcasts the inputs, and runs `formula` of them as one composite. It is a lambda with no
/// captures, and gets 16-bit floats as `float32`. A result of floats is rounded back to those.
template <class Formula, std::same_as<Tensor>... Input>
Tensor pointwise(const char* name, Formula /*formula*/, const Input&... inputs) {
  std::array all = {inputs...};
  broadcast(all);
  return [&]<size_t... I>(std::index_sequence<I...>) {
    const CompositeBody body = [](Inputs in, Settings) {
      const Tensor result = Formula()(widened(in[I])...);
      return result.dtype() == float32 && is_narrow_float(in[0].dtype())
                 ? cast(result, in[0].dtype())
                 : result;
    };
    return composite(name, body, {all[I]...});
  }(std::index_sequence_for<Input...>());
}

/// A named composite whose inputs all have the shape of its result.
inline Tensor named_pointwise(const CompositeDefinition& definition,
                              std::initializer_list<Tensor> inputs) {
  const Shape& shape = inputs.begin()->shape();
  std::vector<CompositeInput> described;
  for (const Tensor& input : inputs) described.push_back({input, in_order(shape.size())});
  return named_composite(definition, described, shape);
}

}  // namespace gradfuse::detail
