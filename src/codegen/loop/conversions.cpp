#include "codegen/loop/conversions.h"

#include <array>
#include <cmath>
#include <limits>

#include "codegen/loop/loop_values.h"
#include "core/number.h"

namespace gradfuse::detail::codegen {
namespace {

using namespace loop;
using enum Scalar;

// These two convert `float16` on targets with no instruction for it, where LLVM would call a
// library. The 112 in them is the difference between the exponent biases, 127 and 15.

Value decode_float16(Value half) {
  const Value bits = convert_unsigned(half, I32);
  const Value shifted = (bits & 0x7fff) << 13;
  // No step has a subnormal operand, which the host may have told the processor to read as zero.
  const Value subnormal = bitcast(convert(bits & 0x3ff, F32) * 0x1p-24, I32);
  const Value finite = select((bits & 0x7fff) < 0x400, subnormal, shifted + (112 << 23));
  const Value magnitude = select((bits & 0x7fff) < 0x7c00, finite, shifted | 0x7f800000);
  return bitcast(magnitude | ((bits & 0x8000) << 16), F32);
}

Value encode_float16(Value x) {
  const Value magnitude = compute(Opcode::Abs, x);
  const Value bits = bitcast(magnitude, I32);
  const Value normal = (bits + ((bits >> 13) & 1) + (0xfff - (112 << 23))) >> 13;
  // The last bit of 0.5f is worth 2^-24, the smallest `float16` subnormal. So adding 0.5 rounds
  // correctly, and leaves the result in the low bits.
  const Value subnormal = bitcast(magnitude + 0.5, I32) & 0x7ff;
  const Value finite = select(magnitude < 0x1p-14, subnormal, min(normal, 0x7c00));
  const Value sign = (bitcast(x, I32) >> 16) & 0x8000;
  return convert(select(is_nan(x), like(bits, 0x7e00), finite) | sign, I16);
}

Value encode_bfloat16(Value x) {
  const Value bits = bitcast(x, I32);
  const Value rounded = (bits + ((bits >> 16) & 1) + 0x7fff) >> 16;
  return convert(select(is_nan(x), like(bits, 0x7fc0), rounded), I16);
}

Value saturate(Value x, Scalar integer) {
  const int64_t highest = std::numeric_limits<int64_t>::max() >> (64 - 8 * bytes_of(integer));
  const double limit = std::ldexp(1.0, 8 * bytes_of(integer) - 1);
  const Value inside = convert(x, integer);
  const Value below = select(x < -limit, like(inside, -highest - 1), 0);
  const Value outside = select(x >= limit, like(inside, highest), below);
  return select((x >= -limit) & (x < limit), inside, outside);
}

/// Converts a float to an integer dtype, rounding towards zero.
Value truncate(Value x, DType dtype) {
  const Value signed_value = saturate(x, register_scalar(saturating_dtype(dtype)));
  if (dtype != uint64) return convert(signed_value, register_scalar(dtype));
  const Value upper_half = saturate(x - 0x1p63, I64) ^ INT64_MIN;
  return select(x >= 0x1p63, upper_half, signed_value);
}

Scalar integer_scalar(int bits) {
  return bits == 8 ? I8 : bits == 16 ? I16 : bits == 32 ? I32 : I64;
}

}  // namespace

Scalar register_scalar(DType dtype) {
  if (dtype == bool_) return Bool;
  const int bits = std::max(info(dtype).bits, 32);
  return is_integer(dtype) ? integer_scalar(bits) : bits == 32 ? F32 : F64;
}

Scalar memory_scalar(DType dtype) {
  return info(dtype).bits < 32 ? integer_scalar(info(dtype).bits) : register_scalar(dtype);
}

Value comparable(Value value, DType dtype) {
  return uses_sign_bit(dtype) ? value ^ (INT64_MIN >> (64 - info(dtype).bits)) : value;
}

Value from_memory(Value stored, DType dtype, const Target& target) {
  if (dtype == bool_) return convert_unsigned(stored, I32) > 0;
  if (dtype == bfloat16) return bitcast(convert_unsigned(stored, I32) << 16, F32);
  if (dtype == float16)
    return target.converts_float16 ? convert(bitcast(stored, F16), F32) : decode_float16(stored);
  return (is_unsigned(dtype) ? convert_unsigned(stored, register_scalar(dtype))
                             : convert(stored, register_scalar(dtype)));
}

Value to_memory(Value value, DType dtype, const Target& target) {
  switch (dtype) {
    case bool_: return convert_unsigned(value, I8);
    case bfloat16: return encode_bfloat16(value);
    case float16:
      return target.converts_float16 ? bitcast(convert(value, F16), I16) : encode_float16(value);
    default: return convert(value, memory_scalar(dtype));
  }
}

Value cast(Value value, DType dtype, const Target& target) {
  const Scalar from = value.type().scalar;
  const Scalar to = register_scalar(dtype);
  if (to == Bool) return from == Bool ? value : compare(Opcode::NotEqual, value, like(value, 0));
  if (from == Bool) return select(value, literal(*value.builder, true, dtype), 0);
  const Value wide = is_float(from) && !is_float(to) ? truncate(value, dtype) : convert(value, to);
  return from_memory(to_memory(wide, dtype, target), dtype, target);
}

Value cast(Value value, DType from, DType dtype, const Target& target) {
  const bool widens = uses_sign_bit(from) && dtype != bool_;
  return cast(widens ? convert_unsigned(value, register_scalar(dtype)) : value, dtype, target);
}

Value literal(Builder& builder, const Number& number, DType dtype) {
  const Scalar scalar = register_scalar(dtype);
  return is_float(scalar) ? builder.real(to_double(number), scalar)
                          : builder.integer(to_integer(number), scalar);
}

}  // namespace gradfuse::detail::codegen
