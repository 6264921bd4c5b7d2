#include "codegen/loop/size_values.h"

namespace gradfuse::detail::codegen {

using namespace loop;

Values SizeValues::operator()(const Shape& sizes) const {
  Values values;
  for (const Dim& size : sizes) values.push_back((*this)(size));
  return values;
}

Value SizeValues::holds(const Guard& guard) const {
  const Value left = (*this)(guard.left);
  const Value right = (*this)(guard.right);
  const Value answer = guard.relation == Guard::Relation::Equal ? equal(left, right) : left < right;
  return guard.answer ? answer : ~answer;
}

Value SizeValues::symbol(const Factor& factor) const {
  return values_[position_of(to_dim(factor), symbols_)];
}

Value SizeValues::divide(Value a, Value b) {
  const auto magnitude = [](Value x) { return max(x, compute(Opcode::Neg, x)); };
  const Value divisor = max(magnitude(b), 1);
  const Value opposite = (a < 0) ^ (b < 0);
  const Value quotient = select(opposite, magnitude(a) + divisor - 1, magnitude(a)) / divisor;
  return select(equal(b, 0), b, select(opposite, compute(Opcode::Neg, quotient), quotient));
}

Value SizeValues::checked(Opcode opcode, Value a, Value b) const {
  constexpr double largest = 0x1p56;
  if (fits_) {
    const Value estimate = compute(opcode, convert(a, Scalar::F64), convert(b, Scalar::F64));
    *fits_ = *fits_ & (compute(Opcode::Abs, estimate) < largest);
  }
  return compute(opcode, a, b);
}

}  // namespace gradfuse::detail::codegen
