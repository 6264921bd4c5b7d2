#include "core/tensor_type.h"

#include <algorithm>

#include "core/diagnostics.h"

namespace gradfuse::detail {

std::string to_string(const TensorType& type) {
  return fmt::format("{}{}", type.dtype, type.shape);
}

bool same(std::span<const TensorType> a, std::span<const TensorType> b) {
  return std::ranges::equal(a, b,
                            [](const TensorType& x, const TensorType& y) { return same(x, y); });
}

void check_shape(const Shape& shape) {
  if (shape.size() > max_rank) {
    fail<ShapeError>("a tensor can have at most {} axes, but got {}", max_rank, shape.size());
  }
  int64_t bytes = sizeof(double);
  for (const Dim& size : shape) {
    if (!is_symbol(size) && size < 0) {
      fail<ShapeError>("sizes must not be negative, but got {}", shape);
    }
    // Empty axes count as one, since the strides of the others must fit too.
    if (__builtin_mul_overflow(bytes, std::max<int64_t>(hint(size), 1), &bytes)) {
      fail<ShapeError>("a tensor's bytes must fit in 64 bits, but got the shape {}", shape);
    }
  }
}

size_t wrap_axis(int64_t axis, size_t rank) {
  const auto count = static_cast<int64_t>(std::max<size_t>(rank, 1));
  if (axis < -count || axis >= count) {
    fail<IndexError>("the axis must be in [{}, {}], but got {}", -count, count - 1, axis);
  }
  return static_cast<size_t>(axis < 0 ? axis + count : axis);
}

Dim size_at(const TensorType& type, int64_t axis) {
  if (type.rank() == 0) fail<IndexError>("needs a tensor with axes, but got {}", type);
  return type.shape[wrap_axis(axis, type.rank())];
}

}  // namespace gradfuse::detail
