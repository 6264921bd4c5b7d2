#include <gradfuse/ops/elementwise.h>

#include "core/number.h"
#include "ops/catalog/operation.h"
#include "ops/operands.h"
#include "runtime/dispatch/apply.h"

namespace gradfuse {

using namespace detail;

namespace {

DType bitwise_dtype(const Operand& a, const Operand& b) {
  const DType dtype = promoted_dtype({&a, &b});
  if (is_floating_point(dtype)) fail<DTypeError>("needs integers or bool, but got {}", dtype);
  return dtype;
}

/// Applies `prim` to integers. For bools it calls `on_bools`, the equivalent logical operation.
Tensor bitwise(const char* name, Prim prim, Tensor (*on_bools)(const Operand&, const Operand&),
               const Operand& a, const Operand& b) {
  return operation(name, {a, b}, [&] {
    const DType dtype = bitwise_dtype(a, b);
    return dtype == bool_ ? on_bools(a, b) : combine(prim, cast(a, dtype), cast(b, dtype));
  });
}

/// A count that `dtype` does not hold must still shift all bits out, and not wrap to a small one.
Tensor count_in(DType dtype, const Operand& count) {
  const int bits = info(dtype).bits;
  if (const std::optional<Number> number = number_in(count))
    return cast(fits(*number, dtype) ? count : Operand(bits), dtype);
  Tensor given = count.tensor();
  if (given.dtype() == dtype) return given;
  return where(logical_and(given >= 0, given < bits), cast(given, dtype), bits);
}

Tensor shift(const char* name, Prim prim, const Operand& x, const Operand& count) {
  return operation(name, {x, count}, [&] {
    const DType dtype = bitwise_dtype(x, count);
    if (dtype == bool_) fail<DTypeError>("needs integers, but got bool");
    return combine(prim, cast_checked(x, dtype), count_in(dtype, count));
  });
}

}  // namespace

Tensor bitwise_and(const Operand& a, const Operand& b) {
  return bitwise("bitwise_and", Prim::BitwiseAnd, logical_and, a, b);
}
Tensor bitwise_or(const Operand& a, const Operand& b) {
  return bitwise("bitwise_or", Prim::BitwiseOr, logical_or, a, b);
}
Tensor bitwise_xor(const Operand& a, const Operand& b) {
  return bitwise("bitwise_xor", Prim::BitwiseXor, ne, a, b);
}

Tensor bitwise_not(const Operand& x) {
  return operation("bitwise_not", {x}, [&] {
    return bitwise_dtype(x, x) == bool_ ? logical_not(x) : bitwise_xor(x.tensor(), -1);
  });
}

Tensor bitwise_left_shift(const Operand& x, const Operand& count) {
  return shift("bitwise_left_shift", Prim::ShiftLeft, x, count);
}
Tensor bitwise_right_shift(const Operand& x, const Operand& count) {
  return shift("bitwise_right_shift", Prim::ShiftRight, x, count);
}

}  // namespace gradfuse
