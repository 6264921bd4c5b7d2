#pragma once

#include "ops/operands.h"
#include "ops/primitives.h"

namespace gradfuse::detail {

/// Each slice along `axis`, combined with all those before it by the associative `combine(earlier,
/// later)`. It takes one pass for each doubling of the size, so it records guards on that.
Tensor running(Tensor x, size_t axis, const Number& neutral, const auto& combine) {
  const Dim size = x.shape()[axis];
  x = apply(Prim::Alias, {x});
  for (int64_t step = 1; step < size; step *= 2)
    x = combine(
        with_shape(padded(sliced(x, axis, 0, size - step), axis, step, 0, neutral), x.shape()), x);
  return x;
}

}  // namespace gradfuse::detail
