#include <algorithm>

#include "codegen/lower/lowering.h"

// Lowers reductions, matrix products and convolutions. A long reduction may become two: one that
// gives a result for each chunk of the columns, and one that combines those. A product with a
// vector is lowered as a reduction too.

namespace gradfuse::detail::codegen {
namespace {

/// How many columns each chunk of a reduction should have, or 0 if it needs no chunks.
int64_t chunk_columns(const Op& reduction, const TargetPolicy& policy) {
  const View& view = reduction.reads.back().view;
  const size_t row_axes = view.sizes.size() - reduction.column_axes;
  bool across = false;
  for (size_t axis = 0; axis < row_axes; ++axis) {
    across = across || (is(view.strides[axis], 1) && hint(view.sizes[axis]) > 1);
  }
  return policy.chunk_columns(hint(reduction.rows()), hint(reduction.columns()), across,
                              reduction.reads.size() > 1);
}

/// Makes a reduction give one result for each chunk of about `chunk` columns, by cutting its first
/// column axis whose size is not 1. Returns false, and changes nothing, if no such cut is useful.
bool split_into_chunks(Op& op, int64_t chunk) {
  size_t axis = op.space.size() - op.column_axes;
  while (is(op.space[axis], 1)) ++axis;
  const int64_t inner = hint(product(std::span(op.space).subspan(axis + 1)));
  const int64_t length = std::max<int64_t>(chunk / std::max<int64_t>(inner, 1), 1);
  if (length * inner < 2 || hint(op.space[axis]) <= length) return false;
  op.chunked_columns = op.columns();
  const Dim chunks = divide_up(op.space[axis], length);
  for (Read& read : op.reads) {
    read.view.sizes[axis] = length;
    insert_axis(read.view, 0, chunks, read.view.strides[axis] * length);
  }
  op.space = op.reads[0].view.sizes;
  return true;
}

/// The axes of a view from `begin` up to `end`.
View axes_of(const View& view, size_t begin, size_t end) {
  return {Shape(view.sizes.begin() + begin, view.sizes.begin() + end),
          Shape(view.strides.begin() + begin, view.strides.begin() + end)};
}

}  // namespace

/// Kernels widen the terms of a sum as they add them up. So a sum of values that were cast to 64
/// bits, or of the squares of such floats, reads the values from before the cast, and the wide copy
/// need not be stored.
Read Lowering::sum(const Node& node, const Reads& in) {
  const DType dtype = node.type().dtype;
  const Axes& axes = node.as<attr::Reduce>().axes;
  const Node& terms = graph_[node.operands[0]];
  const bool squares =
      dtype == float64 && terms.prim == Prim::Mul && terms.operands[0] == terms.operands[1];
  const NodeId wide = squares ? terms.operands[0] : node.operands[0];
  if (itemsize(dtype) < 8 || graph_[wide].prim != Prim::Cast || !is_lowered_[wide] ||
      same(terms.type().numel(), node.type().numel()))
    return reduce(Prim::Add, dtype, in, axes);
  const Read narrow = program_.values[graph_[wide].operands[0]];
  const Op& maker = source(narrow);
  return is_floating_point(maker.dtype) == is_floating_point(dtype) && !maker.is_overwritten
             ? reduce(Prim::Add, dtype, {narrow}, axes, squares)
             : reduce(Prim::Add, dtype, in, axes);
}

Read Lowering::reduce(Prim combine, DType dtype, Reads reads, const Axes& axes, bool squares) {
  const Axes order = moved_last(reads[0].view.sizes.size(), axes);
  for (Read& read : reads) read.view = permuted(read.view, order);
  Op op{OpKind::Reduce, dtype, reads[0].view.sizes, reads, combine, axes.size()};
  op.squares = squares;
  const Shape kept(op.space.begin(), op.space.end() - axes.size());
  if (is(op.columns(), 0)) return constant({dtype, kept}, combine == Prim::Mul);
  if (is(op.columns(), 1)) {
    const Read only = reads.size() == 1 ? reads[0] : map(Prim::Mul, dtype, reads);
    // Zero is added, as in any sum, so that a negative zero does not stay one.
    const Reads terms = {only, constant({dtype, op.space}, false)};
    return view(combine == Prim::Add ? map(combine, dtype, terms) : only, Prim::Reshape,
                attr::NewShape{kept});
  }
  const int64_t chunk = chunk_columns(op, policy_);
  if (chunk == 0 || !split_into_chunks(op, chunk)) return add_in_memory_order(std::move(op));
  if ((combine == Prim::Add || combine == Prim::Mul) && is_floating_point(dtype))
    op.dtype = float64;
  return reduce(combine, dtype, {add(std::move(op))}, Axes(0));
}

Read Lowering::multiply(DType dtype, const Shape& shape, Reads reads) {
  if (source(reads[1]).is_invariant) {
    // The right operand never changes, so it is packed once, in the loop's first iteration.
    const size_t column = shape.size() - 1;
    const View given = reads[1].view;
    const Panel panel = policy_.contractions.panel(shape, dtype);
    const Dim rows = round_up(given.sizes[column - 1], panel.depth_step) + 1;
    Shape space = without_repeats(given).sizes;
    space[column - 1] = divide_up(shape[column], panel.columns);
    space[column] = rows;
    space.push_back(panel.columns);
    reads[1] = shared({OpKind::Pack, dtype, space, {reads[1]}});
    View& packed = reads[1].view;
    packed.sizes = given.sizes;
    packed.strides.pop_back();
    packed.strides[column - 1] = panel.columns;
    packed.strides[column] = rows;
    for (size_t axis = 0; axis + 1 < column; ++axis) {
      if (is(space[axis], 1)) packed.strides[axis] = 0;
    }
  }
  return add({OpKind::Contract, dtype, shape, std::move(reads)});
}

Read Lowering::contract(Read a, Read b, const TensorType& type) {
  const DType dtype = summing_dtype(type.dtype);
  const size_t rank = type.rank();
  const Dim depth = a.view.sizes.back();
  a = cast(a, dtype);
  b = cast(b, dtype);
  const bool thin = is(type.shape[rank - 2], 1) || is(type.shape.back(), 1);
  if (!thin && !is(depth, 0) && !is(depth, 1)) {
    return multiply(dtype, type.shape, {in_memory(a), in_memory(b)});
  }
  // Nothing is reused, so register tiles would gain nothing over a sum of products.
  insert_axis(a.view, rank, type.shape.back(), 0);
  insert_axis(b.view, rank - 2, type.shape[rank - 2], 0);
  return reduce(Prim::Add, dtype, {a, b}, rank - 1);
}

/// Lowers a convolution as the filters times a matrix that has a copy of one window in each column
/// (im2col). That gives a row-major result directly. If the windows are much smaller than the
/// result, copying them costs less than transposing a channels-last result would.
Read Lowering::by_copied_windows(Read windows, Read filters, const Shape& shape) {
  const size_t rank = shape.size() - 3;
  Axes positions;
  for (size_t i = 0; i < rank; ++i) positions.push_back(static_cast<int64_t>(2 + i));
  windows.view = permuted(windows.view, moved_last(3 + 2 * rank, positions));
  Shape sizes = {shape[0], shape[1], filters.view.sizes[2], product(std::span(shape).last(rank))};
  windows = view(windows, Prim::Reshape, attr::NewShape{sizes});
  insert_axis(filters.view, 1, shape[1], 0);
  sizes[2] = shape[2];
  return {add({OpKind::Contract, source(windows).dtype, sizes, {filters, windows}}).source,
          View::row_major(shape)};
}

/// Lowers a convolution as a matrix of windows, one in each row, times the weights. That matrix is
/// usually not built: two tables give the offset of each window, and of each element within one.
/// Channels are then the result's innermost axis in memory.
Read Lowering::convolve(Read image, Read weight, const Node& node) {
  const auto& at = node.as<attr::Convolve>();
  const Shape& shape = node.type().shape;
  const size_t rank = at.sizes.size();
  const DType dtype = summing_dtype(node.type().dtype);
  image = in_memory(cast(image, dtype));
  weight = in_memory(cast(weight, dtype));
  Axes depth_axes = 2;
  for (size_t i = 0; i < rank; ++i) {
    image = view(
        image, Prim::Window,
        attr::Window{3 + i, at.sizes[i], weight.view.sizes[3 + i], at.strides[i], at.dilations[i]});
    depth_axes.push_back(static_cast<int64_t>(3 + rank + i));
  }
  // This is [groups, batch, positions..., channels, taps...].
  image.view = permuted(image.view, moved_last(3 + 2 * rank, depth_axes));
  const View rows = axes_of(image.view, 1, 2 + rank);
  const View depths = axes_of(image.view, 2 + rank, 3 + 2 * rank);
  const Dim count = product(rows.sizes);
  const Dim depth = product(depths.sizes);

  if (hint(shape[2]) < policy_.contractions.least_tiled_channels || is(count, 1) || is(depth, 0)) {
    insert_axis(image.view, 2, shape[2], 0);
    insert_axis(weight.view, 1, shape[1], 0);
    for (size_t i = 0; i < rank; ++i) insert_axis(weight.view, 3 + i, at.sizes[i], 0);
    depth_axes[0] = static_cast<int64_t>(3 + rank);
    for (size_t i = 1; i <= rank; ++i) depth_axes[i] = depth_axes[0] + static_cast<int64_t>(i);
    return reduce(Prim::Add, dtype, {image, weight}, depth_axes);
  }

  const Read filters = view(weight, Prim::Reshape, attr::NewShape{{shape[0], shape[2], depth}});
  if (ends_row_major_[node_] &&
      policy_.contractions.channels_per_copied_element * hint(depth) <= hint(shape[2]) &&
      hint(count) >= policy_.contractions.least_copied_windows * hint(shape[1]))
    return by_copied_windows(image, filters, shape);

  const OpId positions = add({OpKind::Index, int64}).source;
  const Read left{image.source,
                  {{shape[0], count, depth}, {image.view.strides[0], 0, 0}, image.view.offset}};
  const Reads reads = {left, view(filters, Prim::Permute, attr::Permute{{0, 2, 1}}),
                       copy({positions, rows}), copy({positions, depths})};
  Shape channels_last = rows.sizes;
  channels_last.insert_at(0, shape[0]);
  channels_last.push_back(shape[2]);
  Axes order = in_order(2 + rank);
  order.insert_at(2, static_cast<int64_t>(2 + rank));
  return {multiply(dtype, {shape[0], count, shape[2]}, reads).source,
          permuted(View::row_major(channels_last), order)};
}

}  // namespace gradfuse::detail::codegen
