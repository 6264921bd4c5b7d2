#include <gradfuse/ops/elementwise.h>
#include <gradfuse/ops/indexing.h>
#include <gradfuse/ops/reductions.h>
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

/// Crops `x` to the sizes of `index` along every axis except `axis`. Raises if the index has
/// another rank, or is larger along one of those axes.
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
  return along_axis(indices, shape, axis);
}

/// Scatters `values` into `x`. Along the axes other than `axis`, the index and the values may be
/// smaller than `x`, and the rest of `x` is then left as it is.
Tensor update(const Tensor& x, size_t axis, const Tensor& index, const Tensor& values, bool adds) {
  if (values.dtype() != x.dtype()) {
    fail<DTypeError>("the source must be {}, but got {}", x.dtype(), type_of(values));
  }
  if (is_zero(x.shape()[axis]) && std::ranges::none_of(index.shape(), is_zero)) {
    fail<IndexError>("no index fits axis {} of {}, but got {}", axis, type_of(x), type_of(index));
  }
  for (size_t other = 0; other < x.shape().size(); ++other) {
    const Dim& reached = index.shape()[other];
    const Dim rest = x.shape()[other] - reached;
    if (other == axis || is(rest, 0)) continue;
    const Tensor changed = update(sliced(x, other, 0, reached), axis, index, values, adds);
    return joined(std::array{changed, sliced(x, other, reached, rest)}, other);
  }
  if (!adds) return apply(Prim::Scatter, {x, index, values}, attr::Along{axis});
  // Sums of 16-bit floats are made in a wider copy of the table. One slice has no sums to make.
  if (is_floating_point(x.dtype()) && itemsize(x.dtype()) == 2 && is(index.shape()[axis], 1)) {
    const Tensor old = apply(Prim::Gather, {x, index}, attr::Along{axis});
    return update(x, axis, index, apply(Prim::Add, {old, values}), /*adds=*/false);
  }
  const DType dtype = x.dtype() == bool_ ? int64 : x.dtype();
  return cast(
      apply(Prim::ScatterAdd, {cast(x, dtype), index, cast(values, dtype)}, attr::Along{axis}),
      x.dtype());
}

Tensor scatter_elements(const Operand& x, int64_t dim, const Operand& index, const Operand& source,
                        bool adds) {
  const Tensor given = x.tensor();
  const Tensor base = with_an_axis(given);
  const Tensor indices = with_an_axis(as_indices(index));
  const size_t axis = wrap_axis(dim, base.shape().size());
  cropped(base, indices, axis);  // It raises if the index is too large.
  const Tensor values = tensor_in(source)
                            ? cropped(with_an_axis(source.tensor()), indices, std::nullopt)
                            : broadcast_to(cast_checked(source, base.dtype()), indices.shape());
  return with_shape(update(base, axis, indices, values, adds), given.shape());
}

}  // namespace

Tensor gather(const Operand& x, int64_t dim, const Operand& index) {
  return operation("gather", {x, dim, index}, [&] {
    const Tensor given = as_indices(index);
    const Tensor indices = with_an_axis(given);
    const Tensor source = with_an_axis(x.tensor());
    const size_t axis = wrap_axis(dim, source.shape().size());
    return with_shape(
        apply(Prim::Gather, {cropped(source, indices, axis), indices}, attr::Along{axis}),
        given.shape());
  });
}

Tensor index_select(const Operand& x, int64_t dim, const Operand& index) {
  return operation("index_select", {x, dim, index}, [&] {
    const Tensor source = with_an_axis(x.tensor());
    const size_t axis = wrap_axis(dim, source.shape().size());
    const Tensor slices = apply(
        Prim::Gather, {source, index_of_slices(index, source.shape(), axis)}, attr::Along{axis});
    return x.tensor().dim() == 0 ? squeeze(slices, 0) : slices;
  });
}

Tensor scatter(const Operand& x, int64_t dim, const Operand& index, const Operand& source) {
  return operation("scatter", {x, dim, index, source},
                   [&] { return scatter_elements(x, dim, index, source, /*adds=*/false); });
}

Tensor scatter_add(const Operand& x, int64_t dim, const Operand& index, const Operand& source) {
  return operation("scatter_add", {x, dim, index, source},
                   [&] { return scatter_elements(x, dim, index, source, /*adds=*/true); });
}

Tensor index_add(const Operand& x, int64_t dim, const Operand& index, const Operand& source) {
  return operation("index_add", {x, dim, index, source}, [&] {
    const Tensor given = x.tensor();
    const Tensor base = with_an_axis(given);
    const size_t axis = wrap_axis(dim, base.shape().size());
    const Tensor indices = index_of_slices(index, base.shape(), axis);
    const Tensor values = with_an_axis(source.tensor());
    if (values.shape() != indices.shape()) {
      fail<ShapeError>("the source must have the shape {}, but got {}", indices.shape(),
                       type_of(values));
    }
    return with_shape(
        update(base, axis, indices, with_shape(values, indices.shape()), /*adds=*/true),
        given.shape());
  });
}

Tensor embedding(const Operand& index, const Operand& weight, const EmbeddingOptions& options) {
  return operation("embedding", {index, weight, options}, [&] {
    const Tensor rows = weight.tensor();
    const Tensor indices = index.tensor();
    if (rows.dim() != 2) fail<ShapeError>("the weight must be a matrix, but got {}", type_of(rows));
    Shape shape = indices.shape();
    shape.push_back(rows.size(1));
    check_shape(concrete(shape));
    Tensor found = with_shape(index_select(rows, 0, flatten(indices)), shape);
    if (!options.padding_idx) return found;
    const Dim padding = *options.padding_idx + (*options.padding_idx < 0 ? rows.size(0) : 0);
    if (padding < 0 || padding >= rows.size(0)) {
      fail<IndexError>("padding_idx must be a row of {}, but got {}", type_of(rows),
                       *options.padding_idx);
    }
    return where(unsqueeze(indices == padding, -1), detach(found), found);
  });
}

Tensor one_hot(const Operand& labels, const Dim& num_classes) {
  return operation("one_hot", {labels, num_classes}, [&] {
    const Tensor indices = as_indices(labels);
    const Dim classes = is(num_classes, -1)
                            ? Dim(std::max<int64_t>(amax(indices).item<int64_t>(), 0)) + 1
                            : num_classes;
    if (classes < 1) fail<ShapeError>("needs at least one class, but got {}", classes);
    return cast(
        unsqueeze(checked(indices, classes, CheckRole::Label), -1) == positions_along(classes, 0),
        int64);
  });
}

}  // namespace gradfuse
