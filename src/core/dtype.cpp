#include <gradfuse/dtype.h>

#include <algorithm>
#include <array>
#include <ostream>

namespace gradfuse {

DType promote_types(DType a, DType b) {
  const auto [low, high] = std::minmax(a, b);
  if (low == uint8 && high == int8) return int32;  // There is no int16.
  if (low == float16 && high == bfloat16) return float32;
  return high;
}

std::string_view to_string(DType dtype) {
  constexpr std::array<std::string_view, 9> names = {
      "bool", "uint8", "int8", "int32", "int64", "float16", "bfloat16", "float32", "float64"};
  return names.at(static_cast<size_t>(dtype));
}

std::ostream& operator<<(std::ostream& stream, DType dtype) { return stream << to_string(dtype); }

}  // namespace gradfuse
