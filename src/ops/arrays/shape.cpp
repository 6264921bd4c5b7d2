#include <gradfuse/ops/shape.h>

#include <algorithm>

#include "ops/catalog/operation.h"
#include "ops/operands.h"
#include "ops/primitives.h"
#include "runtime/dispatch/apply.h"
#include "runtime/dispatch/values.h"

namespace gradfuse {

using namespace detail;

namespace {

Tensor reshaped(const Tensor& x, const Shape& shape) {
  return apply(Prim::Reshape, {x}, attr::NewShape{shape});
}

}  // namespace

Tensor reshape(const Operand& x, const Shape& shape) {
  return operation("reshape", {x, shape}, [&] {
    const Tensor value = x.tensor();
    Shape sizes = shape;
    Dim* inferred = std::ranges::find_if(sizes, [](const Dim& size) { return is(size, -1); });
    if (inferred != sizes.end()) *inferred = 1;
    if (std::ranges::any_of(sizes, [](const Dim& size) { return is(size, -1); })) {
      fail<ShapeError>("only one size can be -1, but got {}", shape);
    }
    check_shape(sizes);
    if (inferred != sizes.end()) {
      if (std::ranges::any_of(sizes, is_zero)) {
        fail<ShapeError>("cannot infer a size beside a 0, but got {} for {}", shape,
                         type_of(value));
      }
      *inferred = value.numel() / product(sizes);
    }
    if (product(sizes) != value.numel()) {
      fail<ShapeError>("the number of elements must stay the same, but got {} for {}", shape,
                       type_of(value));
    }
    return reshaped(value, sizes);
  });
}

Tensor flatten(const Operand& x, int64_t start_dim, int64_t end_dim) {
  return operation("flatten", {x, start_dim, end_dim}, [&] {
    const Tensor value = x.tensor();
    const Shape& shape = value.shape();
    const size_t first = wrap_axis(start_dim, shape.size());
    const size_t last = wrap_axis(end_dim, shape.size());
    if (first > last) {
      fail<IndexError>("start_dim must not come after end_dim, but got {} and {}", start_dim,
                       end_dim);
    }
    if (shape.empty()) return reshaped(value, 1);
    Shape merged(shape.begin(), shape.begin() + first);
    merged.push_back(product(std::span(shape).subspan(first, last + 1 - first)));
    merged.append(shape.begin() + last + 1, shape.end());
    return reshaped(value, merged);
  });
}

Tensor squeeze(const Operand& x) {
  return operation("squeeze", {x}, [&] { return squeeze(x, in_order(x.tensor().shape().size())); });
}

Tensor squeeze(const Operand& x, const Axes& dim) {
  return operation("squeeze", {x, dim}, [&] {
    const Tensor value = x.tensor();
    Shape shape = value.shape();
    const Axes axes = dim.empty() ? dim : sorted_axes(dim, shape.size());
    for (size_t i = axes.size(); i-- > 0;) {
      const auto axis = static_cast<size_t>(axes[i]);
      if (is_one(shape[axis])) shape.erase_at(axis);
    }
    return reshaped(value, shape);
  });
}

Tensor unsqueeze(const Operand& x, int64_t dim) {
  return operation("unsqueeze", {x, dim}, [&] {
    const Tensor value = x.tensor();
    Shape shape = value.shape();
    shape.insert_at(wrap_axis(dim, shape.size() + 1), 1);
    check_shape(concrete(shape));
    return reshaped(value, shape);
  });
}

Tensor transpose(const Operand& x, int64_t dim0, int64_t dim1) {
  return operation("transpose", {x, dim0, dim1}, [&] {
    const Tensor value = x.tensor();
    Axes order = in_order(value.shape().size());
    const size_t first = wrap_axis(dim0, order.size());
    const size_t second = wrap_axis(dim1, order.size());
    if (first != second) std::swap(order[first], order[second]);
    return apply(Prim::Permute, {value}, attr::Permute{order});
  });
}

Tensor permute(const Operand& x, const Axes& dims) {
  return operation("permute", {x, dims}, [&] {
    const Tensor value = x.tensor();
    const size_t rank = value.shape().size();
    if (dims.size() != rank || sorted_axes(dims, rank).size() != rank) {
      fail<ShapeError>("needs each axis of {} once, but got {} axes", type_of(value), dims.size());
    }
    Axes order = dims;
    for (int64_t& axis : order) axis = static_cast<int64_t>(wrap_axis(axis, rank));
    return apply(Prim::Permute, {value}, attr::Permute{order});
  });
}

Tensor expand(const Operand& x, const Shape& shape) {
  return operation("expand", {x, shape}, [&] {
    const Tensor value = x.tensor();
    Shape sizes = shape;
    bool fits = sizes.size() >= value.shape().size();
    for (size_t axis = 0; fits && axis < value.shape().size(); ++axis) {
      const Dim& from = value.shape()[axis];
      Dim& to = sizes[sizes.size() - value.shape().size() + axis];
      if (is(to, -1)) to = from;
      fits = same(from, to) || is_one(from) || from == to;
    }
    if (!fits) {
      fail<ShapeError>("can only add axes and repeat those of size 1, but got {} for {}", shape,
                       type_of(value));
    }
    check_shape(sizes);
    return same(sizes, value.shape()) ? apply(Prim::Alias, {value}) : broadcast_to(value, sizes);
  });
}

Tensor contiguous(const Operand& x) {
  return operation("contiguous", {x}, [&] { return apply(Prim::Contiguous, {x.tensor()}); });
}

Tensor narrow(const Operand& x, int64_t dim, const Dim& start, const Dim& length) {
  return operation("narrow", {x, dim, start, length}, [&] {
    const Tensor value = x.tensor();
    const Dim size = value.size(dim);
    const Dim first = wrap_position(start, size);
    if (first < 0 || length < 0 || length > size - first) {
      fail<IndexError>("the range must lie within axis {} of {}, but got {} slices from {}", dim,
                       type_of(value), length, start);
    }
    return sliced(value, wrap_axis(dim, value.shape().size()), first, length);
  });
}

Tensor select(const Operand& x, int64_t dim, const Dim& index) {
  return operation("select", {x, dim, index}, [&] {
    const Tensor value = x.tensor();
    const Dim size = value.size(dim);
    const Dim position = wrap_position(index, size);
    if (position < 0 || position >= size) {
      fail<IndexError>("the index must lie within axis {} of {}, but got {}", dim, type_of(value),
                       index);
    }
    return squeeze(narrow(value, dim, position, 1), dim);
  });
}

std::vector<Tensor> unbind(const Operand& x, int64_t dim) {
  return operation<std::vector<Tensor>>("unbind", {x, dim}, [&] {
    const Tensor value = x.tensor();
    std::vector<Tensor> slices(static_cast<size_t>(value.size(dim)));
    for (size_t i = 0; i < slices.size(); ++i) slices[i] = select(value, dim, i);
    return slices;
  });
}

std::vector<Tensor> split(const Operand& x, const Shape& sizes, int64_t dim) {
  return operation<std::vector<Tensor>>("split", {x, sizes, dim}, [&] {
    const Tensor value = x.tensor();
    const Dim whole = value.size(dim);
    Shape lengths = sizes;
    if (sizes.size() == 1 && sizes[0] > 0) {
      lengths.resize(
          static_cast<size_t>(std::max<int64_t>(divide_up(whole, sizes[0]).specialize(), 1)),
          sizes[0]);
      lengths.back() = whole - sizes[0] * (lengths.size() - 1);
    }
    Dim total = 0;
    for (const Dim& length : lengths) total += length;
    if (total != whole ||
        std::ranges::any_of(lengths, [](const Dim& length) { return length < 0; })) {
      fail<ShapeError>(
          "the sizes must add up to that of axis {} of {}, and not be negative, but got {}", dim,
          type_of(value), sizes);
    }
    std::vector<Tensor> parts;
    Dim start = 0;
    for (const Dim& length : lengths) {
      parts.push_back(sliced(value, wrap_axis(dim, value.shape().size()), start, length));
      start += length;
    }
    return parts;
  });
}

Tensor flip(const Operand& x, const Axes& dims) {
  return operation("flip", {x, dims}, [&] {
    Tensor value = apply(Prim::Alias, {x.tensor()});
    if (dims.empty()) return value;
    for (const int64_t axis : sorted_axes(dims, value.shape().size()))
      value = flipped(value, static_cast<size_t>(axis));
    return value;
  });
}

Tensor diagonal(const Operand& x, int64_t offset, int64_t dim1, int64_t dim2) {
  return operation("diagonal", {x, offset, dim1, dim2}, [&] {
    const Tensor value = x.tensor();
    const size_t rank = value.shape().size();
    const Axes plane = {static_cast<int64_t>(wrap_axis(dim1, rank)),
                        static_cast<int64_t>(wrap_axis(dim2, rank))};
    if (plane[0] == plane[1])
      fail<IndexError>("needs two different axes of {}, but got {} and {}", type_of(value), dim1,
                       dim2);
    const Axes order = moved_last(rank, plane);

    const Dim columns = value.size(dim2);
    const Dim first_row = offset < 0 ? -Dim(offset) : 0;
    const Dim first_column = std::max<int64_t>(offset, 0);
    const Dim count = std::min(value.size(dim1) - first_row, columns - first_column);
    const Tensor flat = flatten(permute(value, order), -2);
    if (count < 1) return sliced(flat, rank - 2, 0, 0);
    const Dim start = first_row * columns + first_column;
    return strided(sliced(flat, rank - 2, start, flat.size(-1) - start), rank - 2, count,
                   columns + 1);
  });
}

Tensor Tensor::operator[](const Subscript& index) const {
  return select(Operand(*this, index.where), 0, index.index);
}

}  // namespace gradfuse
