#include "ir/constants.h"

#include <cmath>

#include "core/number.h"

namespace gradfuse::detail {
namespace {

/// `Real` is `double`, or `int64_t` for integers so small that no result overflows.
template <class Real>
std::optional<Number> arithmetic_on_constants(Prim prim, Real a, Real b) {
  if (prim == Prim::Add) return a + b;
  if (prim == Prim::Sub) return a - b;
  if (prim == Prim::Mul) return a * b;
  if (prim == Prim::Neg) return -a;
  if (prim == Prim::Equal) return a == b;
  if (prim == Prim::NotEqual) return a != b;
  if (prim == Prim::Less) return a < b;
  if (prim == Prim::LessEqual) return a <= b;
  if (prim == Prim::And) return a != 0 && b != 0;
  if (prim == Prim::Or) return a != 0 || b != 0;
  return std::nullopt;
}

}  // namespace

std::optional<Number> fold_constants(Prim prim, DType dtype, const Number& a, const Number& b) {
  if (prim == Prim::Cast) return a;
  if (is_floating_point(dtype)) return arithmetic_on_constants(prim, to_double(a), to_double(b));
  if (std::abs(to_double(a)) > INT32_MAX || std::abs(to_double(b)) > INT32_MAX) return std::nullopt;
  return arithmetic_on_constants(prim, to_integer(a), to_integer(b));
}

}  // namespace gradfuse::detail
