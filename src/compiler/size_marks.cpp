#include <gradfuse/marks.h>

#include "ops/operands.h"
#include "runtime/dispatch/values.h"

namespace gradfuse {

using namespace detail;

namespace {

/// Returns `x` with the mark on one axis, or on all. It keeps its id, so that tapes still follow
/// it.
Tensor with_mark(const Tensor& x, std::optional<int64_t> dim, const SizeMark& mark) {
  const TensorState& state = state_of(x);
  auto marks = state.marks ? *state.marks : std::vector<SizeMark>(state.type.rank());
  Shape shape = x.shape();
  const size_t chosen = dim ? wrap_axis(*dim, shape.size()) : 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (dim && axis != chosen) continue;
    if ((mark.min > 0 && shape[axis] < mark.min) ||
        (mark.max < INT64_MAX && shape[axis] > mark.max))
      fail<ShapeError>("the size of axis {} must be from {} to {}, but got {}", axis, mark.min,
                       mark.max, type_of(x));
    if (mark.dynamic == false) shape[axis] = shape[axis].specialize();
    marks[axis] = mark;
  }
  if (is_tracer(x)) return with_shape(x, shape);
  auto marked = std::make_shared<TensorState>(state);
  marked->marks = std::make_shared<const std::vector<SizeMark>>(std::move(marks));
  return Access::make<Tensor>(std::move(marked));
}

}  // namespace

Tensor compiler::mark_static(const Operand& x, std::optional<int64_t> dim) {
  const OpScope op("mark_static", x);
  return with_mark(x.tensor(), dim, {.dynamic = false});
}

Tensor compiler::mark_dynamic(const Operand& x, std::optional<int64_t> dim,
                              const SizeBounds& bounds) {
  const OpScope op("mark_dynamic", x);
  return with_mark(x.tensor(), dim, {true, bounds.min.value_or(0), bounds.max.value_or(INT64_MAX)});
}

}  // namespace gradfuse
