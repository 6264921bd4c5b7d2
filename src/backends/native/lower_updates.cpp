#include "backends/native/lowering.h"

namespace gradfuse::detail::native {

Read Lowering::update(Op op, Read target, const Axes& columns, const Shape& shape) {
  const Axes order = moved_last(target.view.sizes.size(), columns);
  target.view = permuted(target.view, order);
  for (Read& read : op.reads) read.view = permuted(read.view, order);
  op.space = target.view.sizes;
  op.column_axes = columns.size();
  if (is(op.columns(), 1)) op.column_axes = 0;
  op.target = std::move(target);
  return {add(std::move(op)).source, View::row_major(shape)};
}

/// Indices may repeat, so the axis that they run along is the columns.
Read Lowering::scatter(const Reads& in, size_t axis, Prim combine) {
  const Shape& shape = in[0].view.sizes;
  if (is(product(in[1].view.sizes), 0)) return in[0];
  const Read index = check(in[1], shape[axis], CheckRole::Index);
  Read target = copy(in[0]);
  target.view.sizes = index.view.sizes;
  const Dim stride = std::exchange(target.view.strides[axis], 0);
  return update({.kind = OpKind::Update,
                 .dtype = source(target).dtype,
                 .reads = {in[2], index},
                 .prim = combine,
                 .size = stride},
                target, axis, shape);
}

Read Lowering::concat(const Reads& parts, const TensorType& type, size_t axis) {
  Read result = add({OpKind::Empty, type.dtype, type.shape});
  Dim start = 0;
  for (const Read& part : parts) {
    const Dim& length = part.view.sizes[axis];
    if (is(length, 0)) continue;
    if (same(length, type.shape[axis])) return part;
    const Read target = view(result, Prim::Slice, {.axes = axis, .sizes = {start, length}});
    result = update({.kind = OpKind::Update, .dtype = type.dtype, .reads = {part}}, target, {},
                    type.shape);
    start += length;
  }
  return result;
}

Read Lowering::overlap_add(const Read& windows, const Node& node) {
  const Attributes& at = node.attributes();
  const DType dtype = source(windows).dtype;
  const Shape& sizes = windows.view.sizes;
  Read zeros = constant({dtype, node.type.shape}, false);
  if (is(product(sizes), 0)) return zeros;
  const Read target =
      view(copy(zeros), Prim::Window,
           {.axes = at.axes, .sizes = {sizes[at.axis()], sizes.back(), at.sizes[1], at.sizes[2]}});
  const Dim gap = at.sizes[1] - (sizes.back() - 1) * at.sizes[2];
  const bool apart = is(sizes.back(), 1) || (!gap.is_symbolic() && hint(gap) > 0);
  return update({.kind = OpKind::Update, .dtype = dtype, .reads = {windows}, .prim = Prim::Add},
                target, apart ? Axes() : Axes{std::ssize(sizes) - 1, at.axes[0]}, node.type.shape);
}

Read Lowering::scan(const Reads& in, size_t axis) {
  const Shape& shape = in[0].view.sizes;
  const DType dtype = source(in[0]).dtype;
  const bool sums = in.size() == 1;
  if (is(shape[axis], 1))
    return map(Prim::Add, dtype, {in[0], sums ? constant({dtype, shape}, false) : in[1]});
  // `prim` gives the value that the scan starts from, as it does for a reduction.
  return update(
      {.kind = OpKind::Scan, .dtype = dtype, .reads = in, .prim = sums ? Prim::Add : Prim::Mul},
      add({OpKind::Empty, dtype, shape}), axis, shape);
}

}  // namespace gradfuse::detail::native
