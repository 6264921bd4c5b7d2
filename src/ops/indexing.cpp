#include <gradfuse/indexing.h>
#include <gradfuse/shape.h>

#include "ops/operands.h"
#include "runtime/apply.h"
#include "runtime/values.h"

namespace gradfuse {

using namespace detail;

namespace {

Tensor as_indices(const Operand& index) {
  const Tensor indices = index.tensor();
  if (indices.dtype() != int64 && indices.dtype() != int32) {
    fail<DTypeError>("the index must be int32 or int64, but got {}", type_of(indices));
  }
  return cast(indices, int64);
}

Tensor with_an_axis(const Tensor& x) { return x.dim() == 0 ? with_shape(x, 1) : x; }

/// The first part of `x` that has the sizes of `index`, but along `axis` if one is given.
Tensor cropped(Tensor x, const Tensor& index, std::optional<size_t> axis) {
  const TensorType type = type_of(x);
  bool fits = index.dim() == x.dim();
  for (size_t other = 0; fits && other < index.shape().size(); ++other) {
    const Dim& size = index.shape()[other];
    if (other == axis || same(size, x.shape()[other])) continue;
    fits = size <= x.shape()[other];
    if (fits) x = narrow(x, static_cast<int64_t>(other), 0, size);
  }
  if (!fits) {
    fail<ShapeError>("the index must have the rank of {} and be no larger{}, but got {}", type,
                     axis ? fmt::format(" off axis {}", *axis) : "", type_of(index));
  }
  return x;
}

/// A 1-d index, repeated along the other axes of `shape`.
Tensor index_of_slices(const Operand& index, Shape shape, size_t axis) {
  const Tensor indices = as_indices(index);
  if (indices.dim() > 1) {
    fail<ShapeError>("the index must have at most one axis, but got {}", type_of(indices));
  }
  shape[axis] = indices.numel();
  check_shape(concrete(shape));
  Shape column = shape[axis];
  column.resize(shape.size() - axis, 1);
  return broadcast_to(with_shape(indices, column), shape);
}

/// Off `axis`, the index and the values may be smaller than `x`.
Tensor add_at(const Tensor& x, size_t axis, Tensor index, Tensor values) {
  if (values.dtype() != x.dtype()) {
    fail<DTypeError>("the source must be {}, but got {}", x.dtype(), type_of(values));
  }
  if (x.dtype() == bool_)
    return cast(add_at(cast(x, int64), axis, index, cast(values, int64)), bool_);
  for (size_t other = 0; other < x.shape().size(); ++other) {
    const Dim missing = x.shape()[other] - index.shape()[other];
    if (other == axis || is(missing, 0)) continue;
    // The padding adds zeros at index 0.
    for (Tensor* padded : {&index, &values})
      *padded = apply(Prim::Pad, {*padded}, {.axes = other, .sizes = {0, missing}});
  }
  return apply(Prim::ScatterAdd, {x, index, values}, {.axes = axis});
}

}  // namespace

Tensor gather(const Operand& x, int64_t dim, const Operand& index) {
  const OpScope op("gather", x);
  const Tensor given = as_indices(index);
  const Tensor indices = with_an_axis(given);
  const Tensor source = with_an_axis(x.tensor());
  const size_t axis = wrap_axis(dim, source.shape().size());
  return with_shape(apply(Prim::Gather, {cropped(source, indices, axis), indices}, {.axes = axis}),
                    given.shape());
}

Tensor index_select(const Operand& x, int64_t dim, const Operand& index) {
  const OpScope op("index_select", x);
  const Tensor source = with_an_axis(x.tensor());
  const size_t axis = wrap_axis(dim, source.shape().size());
  return apply(Prim::Gather, {source, index_of_slices(index, source.shape(), axis)},
               {.axes = axis});
}

Tensor scatter_add(const Operand& x, int64_t dim, const Operand& index, const Operand& source) {
  const OpScope op("scatter_add", x);
  const Tensor given = x.tensor();
  const Tensor base = with_an_axis(given);
  const Tensor indices = with_an_axis(as_indices(index));
  const size_t axis = wrap_axis(dim, base.shape().size());
  cropped(base, indices, axis);  // It raises if the index is too large.
  const Tensor values = cropped(with_an_axis(source.tensor()), indices, std::nullopt);
  return with_shape(add_at(base, axis, indices, values), given.shape());
}

Tensor index_add(const Operand& x, int64_t dim, const Operand& index, const Operand& source) {
  const OpScope op("index_add", x);
  const Tensor given = x.tensor();
  const Tensor base = with_an_axis(given);
  const size_t axis = wrap_axis(dim, base.shape().size());
  const Tensor indices = index_of_slices(index, base.shape(), axis);
  const Tensor values = with_an_axis(source.tensor());
  if (values.shape() != indices.shape()) {
    fail<ShapeError>("the source must have the shape {}, but got {}", indices.shape(),
                     type_of(values));
  }
  return with_shape(add_at(base, axis, indices, with_shape(values, indices.shape())),
                    given.shape());
}

Tensor embedding(const Operand& index, const Operand& weight) {
  const OpScope op("embedding", index);
  const Tensor rows = weight.tensor();
  const Tensor indices = index.tensor();
  if (rows.dim() != 2) fail<ShapeError>("the weight must be a matrix, but got {}", type_of(rows));
  Shape shape = indices.shape();
  shape.push_back(rows.size(1));
  check_shape(concrete(shape));
  return with_shape(index_select(rows, 0, flatten(indices)), shape);
}

}  // namespace gradfuse
