#pragma once

#include <gradfuse/detail/access.h>

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <optional>
#include <string_view>

namespace gradfuse {

/// The type of a tensor's elements.
enum class DType : uint8_t {
  bool_,
  uint8,
  int8,
  int32,
  int64,
  float16,
  bfloat16,
  float32,
  float64
};
using enum DType;

/// The bits of a `float16` element, for `data<T>()` and `from_blob`.
struct Float16 {
  uint16_t bits;
};

/// The bits of a `bfloat16` element, for `data<T>()` and `from_blob`.
struct BFloat16 {
  uint16_t bits;
};

constexpr bool is_floating_point(DType dtype) { return dtype >= float16; }

/// The bytes that one element takes.
constexpr size_t itemsize(DType dtype) {
  if (dtype <= int8) return 1;
  if (dtype == float16 || dtype == bfloat16) return 2;
  return dtype == int32 || dtype == float32 ? 4 : 8;
}

/// The smallest dtype of the higher kind (bool, integer, float) that holds both.
GRADFUSE_API DType promote_types(DType a, DType b);

GRADFUSE_API std::string_view to_string(DType dtype);
GRADFUSE_API std::ostream& operator<<(std::ostream& stream, DType dtype);

namespace detail {

template <class T>
consteval std::optional<DType> find_dtype() {
  if (std::same_as<T, bool>) return bool_;
  if (std::same_as<T, uint8_t>) return uint8;
  if (std::same_as<T, int8_t>) return int8;
  if (std::same_as<T, int32_t>) return int32;
  if (std::same_as<T, int64_t> || std::same_as<T, long long>) return int64;
  if (std::same_as<T, Float16>) return float16;
  if (std::same_as<T, BFloat16>) return bfloat16;
  if (std::same_as<T, float>) return float32;
  if (std::same_as<T, double>) return float64;
  return std::nullopt;
}

}  // namespace detail

/// A C++ type that has a dtype.
template <class T>
concept Element = detail::find_dtype<T>().has_value();

template <Element T>
inline constexpr DType dtype_of = detail::find_dtype<T>().value_or(bool_);

}  // namespace gradfuse
