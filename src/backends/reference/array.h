#pragma once

#include <vector>

#include "core/number.h"
#include "core/sizes/symbolic.h"

namespace gradfuse::detail::reference {

using Index = std::vector<int64_t>;

/// A value, with its elements in row-major order.
struct Array {
  DType dtype;
  Shape shape;
  std::vector<Number> elements = {};

  size_t position(const Index& index) const {
    int64_t flat = 0;
    for (size_t axis = 0; axis < shape.size(); ++axis) flat = flat * size(axis) + index[axis];
    return static_cast<size_t>(flat);
  }
  Index index(size_t position) const {
    Index index(shape.size());
    auto rest = static_cast<int64_t>(position);
    for (size_t axis = shape.size(); axis-- > 0; rest /= size(axis))
      index[axis] = rest % size(axis);
    return index;
  }
  int64_t size(size_t axis) const { return hint(shape[axis]); }
  const Number& operator[](const Index& index) const { return elements.at(position(index)); }
};

using Operands = std::vector<const Array*>;

}  // namespace gradfuse::detail::reference
