#include "ops/loops.h"

#include "ops/toolkit.h"

namespace gradfuse::detail {

Tensors repeat_steps(const Dim& length, const Tensors& fixed, const Tensors& carries,
                     const Tensors& sliced, FunctionRef<Tensors(Inputs, Inputs, Inputs)> body) {
  const Tensors inputs = followed_by(followed_by(fixed, carries), sliced);
  std::vector<TensorType> types = types_of(inputs);
  for (TensorType& type : std::span(types).last(sliced.size())) type.shape.erase_at(0);
  Graph step = capture_graph(types, [&](Inputs in) {
    return body(in.first(fixed.size()), in.subspan(fixed.size(), carries.size()),
                in.last(sliced.size()));
  });
  return call_control(
      {Control::Kind::Scan, {std::move(step)}, fixed.size(), carries.size(), length}, inputs);
}

Tensors repeat_while_any(int64_t bound, const Tensors& fixed, const Tensors& carries,
                         FunctionRef<Tensors(Inputs, Inputs, const Tensor&)> body) {
  const auto with_flag = [&](const Tensor& turn, const Tensors& own) {
    return followed_by(Tensors{logical_and(any(own[0]), turn < bound), turn}, own);
  };
  const Tensors inputs = followed_by(fixed, with_flag(constant({int64}, false), carries));
  Graph step = capture_graph(types_of(inputs), [&](Inputs in) {
    const Tensor& turn = in[fixed.size() + 1];
    return with_flag(turn + 1, body(in.first(fixed.size()), in.last(carries.size()), turn));
  });
  const Tensors results = call_control(
      {Control::Kind::While, {std::move(step)}, fixed.size(), carries.size() + 2, bound}, inputs);
  return {results.begin() + 2, results.end()};
}

}  // namespace gradfuse::detail
