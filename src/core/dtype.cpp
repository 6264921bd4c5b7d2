#include "core/dtype.h"

#include <algorithm>
#include <cmath>
#include <ostream>

#include "core/diagnostics.h"
#include "core/thread_state.h"

namespace gradfuse {

using namespace detail;

namespace {

static_assert(std::ranges::all_of(dtype_table,
                                  [](const DTypeInfo& row) { return &info(row.dtype) == &row; }),
              "the table needs one row for each dtype, in order");

/// Whether `wide` can represent every value of `narrow`, which must be of the same category. Two
/// different floats of equal width never can, since each has numbers that the other lacks.
bool holds(const DTypeInfo& wide, const DTypeInfo& narrow) {
  if (wide.dtype == narrow.dtype) return true;
  return wide.bits > narrow.bits && wide.digits >= narrow.digits &&
         (wide.kind == narrow.kind || wide.kind == DTypeKind::Signed);
}

}  // namespace

DType promote_types(DType a, DType b) {
  if (a == b) return a;
  if (is_complex(a) || is_complex(b)) return to_complex(promote_types(to_real(a), to_real(b)));
  if (category_of(a) != category_of(b)) return category_of(a) > category_of(b) ? a : b;
  const DTypeInfo* smallest = nullptr;
  for (const DTypeInfo& row : dtype_table) {
    if (category_of(row.dtype) == category_of(a) && holds(row, info(a)) && holds(row, info(b)) &&
        (!smallest || row.bits < smallest->bits))
      smallest = &row;
  }
  if (!smallest) fail<DTypeError>("no dtype holds both {} and {}. Convert one with to()", a, b);
  return smallest->dtype;
}

FloatInfo finfo(DType dtype) {
  if (!is_inexact(dtype))
    fail<DTypeError>("finfo: needs a floating-point or complex dtype, but got {}", dtype);
  const DTypeInfo& row = info(to_real(dtype));
  // The bits that are neither the sign nor the stored digits hold the exponent.
  const int highest_exponent = (1 << (row.bits - row.digits - 1)) - 1;
  const double eps = std::ldexp(1.0, 1 - row.digits);
  const double largest = std::ldexp(2 - eps, highest_exponent);
  return {row.bits, eps, -largest, largest, std::ldexp(1.0, 1 - highest_exponent), row.dtype};
}

IntegerInfo iinfo(DType dtype) {
  if (!is_integer(dtype)) fail<DTypeError>("iinfo: needs an integer dtype, but got {}", dtype);
  return {info(dtype).bits, lowest_integer(dtype), highest_integer(dtype), dtype};
}

DType get_default_dtype() { return thread_state.default_dtype; }

DefaultDTypeScope::DefaultDTypeScope(DType dtype) : before_(thread_state.default_dtype) {
  if (dtype != float32 && dtype != float64)
    fail<DTypeError>("the default dtype must be float32 or float64, but got {}", dtype);
  thread_state.default_dtype = dtype;
}

DefaultDTypeScope::~DefaultDTypeScope() { thread_state.default_dtype = before_; }

std::string_view to_string(DType dtype) { return info(dtype).name; }

std::ostream& operator<<(std::ostream& stream, DType dtype) { return stream << to_string(dtype); }

}  // namespace gradfuse
