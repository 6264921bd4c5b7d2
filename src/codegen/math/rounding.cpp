#include "codegen/math/float_bits.h"
#include "codegen/math/math.h"

namespace gradfuse::detail::codegen::math {

using loop::Value;

// Not every target has instructions for these, and LLVM would call a library in their place.

Value round(Value x) {
  const double whole = std::ldexp(1.0, fraction_bits(x));
  return select(abs(x) < whole, with_sign_of(abs(x) + whole - whole, x), x);
}

Value floor(Value x) {
  const Value nearest = round(x);
  return select(nearest > x, nearest - 1, nearest);
}

}  // namespace gradfuse::detail::codegen::math
