#include "onnx/elements.h"

#include <gradfuse/ops.h>

#include <cmath>

#include "core/diagnostics.h"

namespace gradfuse::detail::importer {
namespace {

using io::files::Float8;

/// In the order of their numbers, from 1 on.
constexpr auto element_types = std::to_array<ElementType>({
    {"float", float32},
    {"uint8", uint8},
    {"int8", int8},
    {"uint16", uint16},
    {"int16", int16},
    {"int32", int32},
    {"int64", int64},
    {"string", std::nullopt},
    {"bool", bool_},
    {"float16", float16},
    {"double", float64},
    {"uint32", uint32},
    {"uint64", uint64},
    {"complex64", complex64},
    {"complex128", complex128},
    {"bfloat16", bfloat16},
    {"float8e4m3fn", bfloat16, 8, 448, 3, -6, Float8::E4M3},
    {"float8e4m3fnuz", bfloat16, 8, 240, 3, -7, Float8::E4M3Uz},
    {"float8e5m2", bfloat16, 8, 57344, 2, -14, Float8::E5M2},
    {"float8e5m2fnuz", bfloat16, 8, 57344, 2, -15, Float8::E5M2Uz},
    {"uint4", uint8, 4, 15},
    {"int4", int8, 4, 7},
    {"float4e2m1", bfloat16, 4, 6, 1, 0},
    {"float8e8m0", bfloat16, 8, 0x1p127, 0, -127, Float8::E8M0},
    {"uint2", uint8, 2, 3},
    {"int2", int8, 2, 1},
    {"float6e2m3", bfloat16, 6, 7.5, 3, 0},
    {"float6e3m2", bfloat16, 6, 28, 2, -2},
});

/// The largest power of two that is not above a `float64`, within the range of `float32`.
Tensor power_below(const Tensor& x) {
  // Rounding to float32 makes the power exact.
  const Tensor power = exp2(clamp(floor(log2(x)), -127, 127)).to(float32).to(float64);
  return where(power > x, power / 2, power);
}

Tensor to_power_of_two(const Tensor& x, const ElementType& type, const Rounding& rounding) {
  const double least = std::ldexp(1.0, type.lowest_exponent);
  const Tensor size = clamp(abs(x), least, type.largest);
  Tensor power = power_below(size);
  if (rounding.direction != "down")
    power =
        where(rounding.direction == "up" ? size > power : size >= 1.5 * power, 2 * power, power);
  return where(rounding.saturates ? isnan(x) : size != abs(x), NAN, power);
}

Tensor to_narrow_float(const Tensor& x, const ElementType& type, const Rounding& rounding) {
  const Tensor size = clamp(abs(x), std::ldexp(1.0, type.lowest_exponent), type.largest);
  const Tensor gap = detach(power_below(size)) * std::ldexp(1.0, -type.fraction_bits);
  Tensor y = round(x / gap) * gap;
  if (rounding.saturates || type.float8 == Float8::None) {
    y = clamp(y, -type.largest, type.largest);
  } else {
    y = where(abs(y) > type.largest, y * (type.float8 == Float8::E5M2 ? HUGE_VAL : NAN), y);
  }
  // The types below 8 bits have no NaN, and two of the others have no negative zero.
  if (type.float8 == Float8::None) return where(isnan(x), -0.0, y);
  return type.float8 == Float8::E4M3Uz || type.float8 == Float8::E5M2Uz ? y + 0.0 : y;
}

}  // namespace

const ElementType* find_element_type(int64_t code) {
  return code < 1 || code > std::ssize(element_types) ? nullptr : &element_types[code - 1];
}

const ElementType& element_type(int64_t code) {
  const ElementType* type = find_element_type(code);
  if (!type || !type->dtype) fail<FormatError>("the element type {} is not supported", code);
  return *type;
}

const ElementType& element_type(DType dtype) {
  return *std::ranges::find(element_types, dtype, &ElementType::dtype);
}

Tensor converted(const Tensor& x, const ElementType& type, const Rounding& rounding) {
  const DType dtype = type.dtype.value_or(x.dtype());
  if (type.bits == 0) return x.to(dtype);
  if (is_integer(dtype)) {
    const int64_t count = int64_t{1} << type.bits;
    const int64_t lowest = static_cast<int64_t>(type.largest) + 1 - count;
    const Tensor whole = x.to(int64), wrapped = remainder(whole - lowest, count) + lowest;
    // A float that is out of range has no defined result. ONNX's own tests expect 0.
    return (is_floating_point(x.dtype()) ? where(wrapped == whole, whole, 0) : wrapped).to(dtype);
  }
  const auto round_to = type.float8 == Float8::E8M0 ? to_power_of_two : to_narrow_float;
  return round_to(x.to(float64), type, rounding).to(dtype);
}

}  // namespace gradfuse::detail::importer
