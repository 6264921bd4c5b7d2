#pragma once

#include <gradfuse/dtype.h>

namespace gradfuse::detail {

/// In promotion, a higher category wins whatever its width.
enum class Category : uint8_t { Bool, Integer, Float, Complex };

constexpr Category category_of(DType dtype) {
  if (is_complex(dtype)) return Category::Complex;
  return dtype == bool_ ? Category::Bool : is_integer(dtype) ? Category::Integer : Category::Float;
}

constexpr bool is_unsigned(DType dtype) { return info(dtype).kind == DTypeKind::Unsigned; }

/// Whether it is a float that is computed in `float32`.
constexpr bool is_narrow_float(DType dtype) {
  return is_floating_point(dtype) && info(dtype).bits < 32;
}

// The range of a dtype that is not floating-point.
constexpr uint64_t highest_integer(DType dtype) { return UINT64_MAX >> (64 - info(dtype).digits); }
constexpr int64_t lowest_integer(DType dtype) {
  return info(dtype).kind == DTypeKind::Signed ? -static_cast<int64_t>(highest_integer(dtype)) - 1
                                               : 0;
}

/// The dtype whose row has this value in a column, as in `find_by(&DTypeInfo::name, "int8")`.
template <class Column>
std::optional<DType> find_by(Column DTypeInfo::* column,
                             const std::type_identity_t<Column>& value) {
  for (const DTypeInfo& row : dtype_table) {
    if (row.*column == value) return row.dtype;
  }
  return std::nullopt;
}

}  // namespace gradfuse::detail
