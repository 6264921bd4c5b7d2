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

}  // namespace

Tensor gather(const Operand& x, int64_t dim, const Operand& index) {
  const OpScope op("gather", x);
  const Tensor given = as_indices(index);
  const Tensor indices = with_an_axis(given);
  Tensor source = with_an_axis(x.tensor());
  const size_t axis = wrap_axis(dim, source.shape().size());
  bool fits = indices.dim() == source.dim();
  for (size_t other = 0; fits && other < indices.shape().size(); ++other) {
    const Dim& size = indices.shape()[other];
    if (other == axis || same(size, source.shape()[other])) continue;
    fits = size <= source.shape()[other];
    if (fits) source = narrow(source, static_cast<int64_t>(other), 0, size);
  }
  if (!fits) {
    fail<ShapeError>("the index must have the rank of {} and be no larger off axis {}, but got {}",
                     type_of(x.tensor()), dim, type_of(given));
  }
  return with_shape(apply(Prim::Gather, {source, indices}, {.axes = axis}), given.shape());
}

Tensor index_select(const Operand& x, int64_t dim, const Operand& index) {
  const OpScope op("index_select", x);
  const Tensor source = with_an_axis(x.tensor());
  const Tensor indices = as_indices(index);
  if (indices.dim() > 1) {
    fail<ShapeError>("the index must have at most one axis, but got {}", type_of(indices));
  }
  const size_t axis = wrap_axis(dim, source.shape().size());
  Shape shape = source.shape();
  shape[axis] = indices.numel();
  check_shape(concrete(shape));
  Shape column = shape[axis];
  column.resize(shape.size() - axis, 1);
  return apply(Prim::Gather, {source, broadcast_to(with_shape(indices, column), shape)},
               {.axes = axis});
}

}  // namespace gradfuse
