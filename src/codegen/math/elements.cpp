#include "codegen/math/elements.h"

#include <cmath>

#include "codegen/loop/conversions.h"
#include "codegen/loop/loop_values.h"
#include "codegen/math/formulas.h"
#include "codegen/math/math.h"

namespace gradfuse::detail::codegen {

loop::Value map_value(Prim prim, DType given, DType dtype, const loop::Values& operands,
                      const Target& target) {
  // Up to this exponent, products take fewer instructions than a general power.
  constexpr double largest_whole_power = 64;
  if (prim == Prim::Cast) return cast(operands[0], given, dtype, target);
  if (prim == Prim::Exp && target.underflows_slowly)
    return cast(math::exp_without_underflow(operands[0]), dtype, target);
  const double exponent = prim == Prim::Pow ? operands[1].real_constant().value_or(0) : 0;
  const bool multiplies = target.fused_multiply_add && exponent != 0 &&
                          exponent == std::trunc(exponent) &&
                          std::abs(exponent) <= largest_whole_power;
  const loop::Value result = multiplies ? math::whole_power(operands[0], static_cast<int>(exponent))
                                        : emit_formula(prim, operands, given);
  return prim == Prim::Alias || prim == Prim::Where ? result : cast(result, dtype, target);
}

loop::Value widened_term(const Program& program, const Op& reduction, loop::Value term,
                         loop::Scalar total) {
  const DType given = program.ops[reduction.reads[0].source].dtype;
  return !is_float(term.type().scalar) && (given == bool_ || is_unsigned(given))
             ? convert_unsigned(term, total)
             : convert(term, total);
}

loop::Value sort_key(loop::Value value, DType dtype, bool is_descending) {
  using namespace loop;
  Value key = comparable(value, dtype);
  if (is_floating_point(dtype)) {
    const bool is_single = value.type().scalar == Scalar::F32;
    const Value magnitude =
        bitcast(compute(Opcode::Abs, value), is_single ? Scalar::I32 : Scalar::I64);
    key = select(value < 0, compute(Opcode::Neg, magnitude), magnitude);
    key = select(is_nan(value), like(key, is_single ? INT32_MAX : INT64_MAX), key);
  }
  return is_descending ? key ^ -1 : key;
}

}  // namespace gradfuse::detail::codegen
