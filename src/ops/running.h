#pragma once

#include "ops/loops.h"
#include "ops/toolkit.h"

namespace gradfuse::detail {

/// Each slice along `axis`, combined with all those before it by the associative `Combine(earlier,
/// later)`. It takes one pass for each doubling of the size, in a loop if that is symbolic.
template <Tensor (*Combine)(const Operand&, const Operand&)>
Tensor running(const Tensor& x, size_t axis) {
  const auto in_loop = [](Inputs in, Settings settings) {
    const auto along = static_cast<size_t>(settings[0]);
    const auto pass = [along](Inputs, Inputs state, const Tensor& turn) {
      const Tensor& y = state[1];
      const Tensor step = 1 << turn, places = positions_along(y.shape(), along) - step;
      const Tensor earlier = apply(Prim::Gather, {y, maximum(places, 0)}, attr::Along{along});
      return Tensors{2 * step < y.shape()[along], where(places < 0, y, Combine(earlier, y))};
    };
    return repeat_while_any(most_halvings, {}, {constant({bool_}, true), in[0]}, pass)[1];
  };
  const Dim size = x.shape()[axis];
  if (size.is_symbolic())
    return composite("running", in_loop, {x}, Axes(static_cast<int64_t>(axis)));
  Tensor y = apply(Prim::Alias, {x});
  for (int64_t step = 1; step < size; step *= 2) {
    const Tensor later =
        Combine(sliced(y, axis, 0, size - step), sliced(y, axis, step, size - step));
    y = joined(std::array{sliced(y, axis, 0, step), later}, axis);
  }
  return y;
}

}  // namespace gradfuse::detail
