#include "core/dtype.h"

#include <algorithm>
#include <ostream>

#include "core/diagnostics.h"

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

std::string_view to_string(DType dtype) { return info(dtype).name; }

std::ostream& operator<<(std::ostream& stream, DType dtype) { return stream << to_string(dtype); }

}  // namespace gradfuse
