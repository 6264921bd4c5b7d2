#include <gradfuse/ops/elementwise.h>
#include <gradfuse/ops/factories.h>

#include <array>
#include <cmath>

#include "core/number.h"
#include "ops/catalog/operation.h"
#include "ops/operands.h"
#include "ops/primitives.h"
#include "runtime/dispatch/apply.h"
#include "runtime/dispatch/values.h"

namespace gradfuse {

using namespace detail;

namespace {

Tensor filled_like(const Operand& x, const Operand& value, const TensorOptions& options) {
  const Tensor model = x.tensor();
  return full(model.shape(), value, {options.dtype.value_or(model.dtype())});
}

[[noreturn]] void raise_wrong_step(const Operand& start, const Operand& end, const Operand& step) {
  fail<ShapeError>("the step must lead from the start to the end, but got {} from {} to {}",
                   specialized_value(step), specialized_value(start), specialized_value(end));
}

Dim count_steps(const Operand& start, const Operand& end, const Operand& step, bool integers) {
  const double stride = specialized_value(step);
  if (stride == 0 || !std::isfinite(stride)) {
    fail("the step must be finite and not zero, but got {}", stride);
  }
  if (integers) {
    const Dim span = (integer_in(end) - integer_in(start)) * (stride < 0 ? -1 : 1);
    if (is_symbol(span) || span >= 0)
      return divide_up(span, std::abs(integer_in(step).specialize()));
  } else if (const double count = (specialized_value(end) - specialized_value(start)) / stride;
             count >= 0) {
    return to_integer(std::ceil(count));
  }
  raise_wrong_step(start, end, step);
}

/// For integers of which one is 2^63 or more, and so is no size.
Tensor unsigned_range(const Operand& start, const Operand& end, const Operand& step) {
  __extension__ using Wide = __int128;
  const auto exact = [](const Operand& x) {
    const Number number = number_in(x).value_or(false);
    const auto* large = std::get_if<uint64_t>(&number);
    return large ? Wide{*large} : Wide{integer_in(x).specialize()};
  };
  const Wide first = exact(start), stride = exact(step), span = exact(end) - first;
  if (stride == 0) fail("the step must be finite and not zero, but got 0");
  if (span != 0 && (span < 0) != (stride < 0)) raise_wrong_step(start, end, step);
  const Wide count = (span + stride - (stride < 0 ? -1 : 1)) / stride;
  if (count > 0 && std::min(first, first + (count - 1) * stride) < 0)
    fail<DTypeError>("no dtype holds both a negative number and one from 2^63 on");
  const Shape shape = static_cast<int64_t>(std::min<Wide>(count, INT64_MAX));
  check_shape(shape);
  return cast(positions_along(shape, 0), uint64) * step + start;
}

}  // namespace

Tensor zeros(const Shape& shape, const TensorOptions& options, Location where) {
  return operation("zeros", {where, shape, options}, [&] { return full(shape, 0.0, options); });
}

Tensor ones(const Shape& shape, const TensorOptions& options, Location where) {
  return operation("ones", {where, shape, options}, [&] { return full(shape, 1.0, options); });
}

Tensor full(const Shape& shape, const Operand& value, const TensorOptions& options) {
  return operation("full", {Access::state(value).where, shape, value, options}, [&] {
    check_shape(shape);
    const Tensor element = cast_checked(value, options.dtype.value_or(promoted_dtype({&value})));
    if (element.dim() != 0) {
      fail<ShapeError>("the value must be a number or a 0-d tensor, but got {}", type_of(element));
    }
    return apply(Prim::Contiguous, {broadcast_to(element, shape)});
  });
}

Tensor zeros_like(const Operand& x, const TensorOptions& options) {
  return operation("zeros_like", {x, options}, [&] { return filled_like(x, 0, options); });
}

Tensor ones_like(const Operand& x, const TensorOptions& options) {
  return operation("ones_like", {x, options}, [&] { return filled_like(x, 1, options); });
}

Tensor full_like(const Operand& x, const Operand& value, const TensorOptions& options) {
  return operation("full_like", {x, value, options},
                   [&] { return filled_like(x, value, options); });
}

Tensor arange(const Operand& end, const TensorOptions& options) {
  return arange(0, end, 1, options);
}

Tensor arange(const Operand& start, const Operand& end, const TensorOptions& options) {
  return arange(start, end, 1, options);
}

Tensor arange(const Operand& start, const Operand& end, const Operand& step,
              const TensorOptions& options) {
  return operation("arange", {Access::state(end).where, start, end, step, options}, [&] {
    for (const Operand* operand : {&start, &end, &step}) {
      if (const Tensor* tensor = tensor_in(*operand)) {
        fail<DTypeError>("needs numbers or sizes, but got the tensor {}", type_of(*tensor));
      }
    }
    const DType given = promoted_dtype({&start, &end, &step});
    if (given == uint64)
      return cast(unsigned_range(start, end, step), options.dtype.value_or(uint64));
    const bool integers = !is_inexact(given);
    const Shape shape = count_steps(start, end, step, integers);
    check_shape(shape);
    const Tensor steps = cast(positions_along(shape, 0), integers ? int64 : float64);
    return cast(steps * step + start,
                options.dtype.value_or(integers ? int64 : get_default_dtype()));
  });
}

Tensor linspace(const StoredOperand& start, const StoredOperand& end, const Dim& steps,
                const TensorOptions& options, Location where) {
  const std::array<Operand, 2> ends = {start.operand(), end.operand()};
  return operation(
      "linspace", {where, StoredOperand(ends[0]), StoredOperand(ends[1]), steps, options}, [&] {
        check_shape(steps);
        const Tensor from = scalar_option("the start", ends[0], float64);
        const Tensor to = scalar_option("the end", ends[1], float64);
        const Tensor i = cast(positions_along(steps, 0), float64);
        const Tensor last = cast(Operand(steps - 1), float64);
        const Tensor step = (to - from) / maximum(last, 1);
        // Each half counts from its own end, so that both ends are exact.
        const Tensor values =
            gradfuse::where(i * 2 <= last, from + step * i, to - step * (last - i));
        const DType dtype =
            promote_types(promoted_dtype({&ends.front(), &ends.back()}), get_default_dtype());
        return cast(gradfuse::where(i == 0, from, values), options.dtype.value_or(dtype));
      });
}

Tensor eye(const Dim& n, const TensorOptions& options, Location where) {
  return eye(n, n, options, where);
}

Tensor eye(const Dim& rows, const Dim& columns, const TensorOptions& options, Location where) {
  return operation("eye", {where, rows, columns, options}, [&] {
    check_shape({rows, columns});
    return cast(diagonal_numbers({rows, columns}) == 0,
                options.dtype.value_or(get_default_dtype()));
  });
}

}  // namespace gradfuse
