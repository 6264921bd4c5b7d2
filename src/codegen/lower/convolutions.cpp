#include <algorithm>

#include "codegen/lower/lowering.h"

// Lowers a convolution to a matrix product or, if its groups have few channels, to a reduction.

namespace gradfuse::detail::codegen {

/// The windows of an image, as [groups, batch, positions..., channels, taps...].
Read Lowering::windows_of(Read image, const Read& weight, const Node& node) {
  const auto& at = node.as<attr::Convolve>();
  const size_t rank = at.sizes.size();
  Axes depth_axes = 2;
  for (size_t i = 0; i < rank; ++i) {
    image = view(
        image, Prim::Window,
        attr::Window{3 + i, at.sizes[i], weight.view.sizes[3 + i], at.strides[i], at.dilations[i]});
    depth_axes.push_back(static_cast<int64_t>(3 + rank + i));
  }
  return {image.source, permuted(image.view, moved_last(3 + 2 * rank, depth_axes))};
}

Read Lowering::with_groups_innermost(const Read& read) {
  if (is(read.view.strides[0], 1)) return read;
  const Axes order = moved_last(read.view.sizes.size(), Axes(0));
  const Read turned = shared(copy_of({read.source, permuted(read.view, order)}));
  return {turned.source, permuted(turned.view, inverse(order))};
}

/// The vectors run across the groups, if those are neighbours in a large operand. The other operand
/// is then copied to the same layout.
Read Lowering::convolve_by_sums(Read image, Read weight, const Node& node) {
  const Shape& shape = node.type().shape;
  const size_t rank = shape.size() - 3;
  const auto has_groups_innermost = [&](const Read& read) {
    return is(read.view.strides[0], 1) && hint(product(read.view.sizes)) > hint(shape[0]);
  };
  const bool across_groups =
      hint(shape[0]) >= policy_.layouts.least_transposed_side &&
      (has_groups_innermost(image) || has_groups_innermost(weight) ||
       hint(image.view.sizes.back()) < policy_.layouts.short_axis || !ends_row_major_[node_]);
  if (across_groups) {
    image = with_groups_innermost(image);
    weight = with_groups_innermost(weight);
  }
  const int64_t taps = hint(product(std::span(weight.view.sizes).subspan(3)));
  image = windows_of(image, weight, node);
  insert_axis(image.view, 2, shape[2], 0);
  insert_axis(weight.view, 1, shape[1], 0);
  for (size_t i = 0; i < rank; ++i) insert_axis(weight.view, 3 + i, shape[3 + i], 0);
  // In the gradient of the weights, the channels are the batch and the taps a whole image. Each
  // image is then summed on its own.
  const bool by_channels =
      !is(image.view.sizes[3 + rank], 1) && 4 * taps > policy_.contractions.longest_short_sum;
  const size_t kept = 3 + rank + (by_channels ? 1 : 0);
  const Axes rows = across_groups ? moved_last(kept, Axes(0)) : in_order(kept);
  Axes order = rows, columns;
  for (size_t axis = kept; axis < image.view.sizes.size(); ++axis)
    columns.push_back(static_cast<int64_t>(axis));
  order.append(columns.begin(), columns.end());
  const DType dtype = source(image).dtype;
  Op op{.kind = OpKind::Reduce,
        .dtype = dtype,
        .reads = {image, weight},
        .prim = Prim::Add,
        .is_short_sum = dtype == float32};
  for (Read& read : op.reads) read.view = permuted(read.view, order);
  const Read sums =
      view(reduce(std::move(op), columns), Prim::Permute, attr::Permute{inverse(rows)});
  return by_channels ? reduce(Prim::Add, dtype, {sums}, Axes(kept - 1)) : sums;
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
  return {add({OpKind::Contract, summing_dtype(source(windows).dtype), sizes, {filters, windows}})
              .source,
          View::row_major(shape)};
}

/// Lowers a convolution as a matrix of windows, one in each row, times the weights. That matrix is
/// usually not built: two tables give the offset of each window, and of each element within one.
/// Channels are then the result's innermost axis in memory.
Read Lowering::convolve(Read image, Read weight, const Node& node) {
  const Shape& shape = node.type().shape;
  const size_t rank = shape.size() - 3;
  const DType dtype = summing_dtype(node.type().dtype);
  const TargetPolicy::Contractions& limits = policy_.contractions;
  const Dim count = shape[1] * product(std::span(shape).last(rank));
  const Dim depth = product(std::span(weight.view.sizes).subspan(2));
  const bool by_sums = hint(shape[2]) < limits.least_tiled_channels || is(count, 1) || is(depth, 0);
  const bool stays_narrow = limits.takes_narrow_floats && dtype == float32 && !by_sums;
  image = in_memory(stays_narrow ? image : cast(image, dtype));
  weight = in_memory(stays_narrow ? weight : cast(weight, dtype));
  if (by_sums) return convolve_by_sums(image, weight, node);

  Read windows = windows_of(image, weight, node);
  const attr::NewShape filters{{shape[0], shape[2], depth}};
  if (ends_row_major_[node_] &&
      limits.channels_per_copied_element * hint(depth) <= hint(shape[2]) &&
      hint(count) >= limits.least_copied_windows * hint(shape[1]))
    return by_copied_windows(windows, view(weight, Prim::Reshape, filters), shape);

  if (dtype == float32 && hint(depth * shape[2]) >= limits.least_large_elements)
    weight = before_widening(1);
  if (is(image.view.strides[2], 1) && hint(weight.view.sizes[2]) >= policy_.layouts.short_axis &&
      (source(weight).is_invariant || hint(count) >= limits.most_rows_with_kept_panels)) {
    // The depth then runs through each pixel's channels in turn, at the price of a copy of the
    // weights.
    windows.view = permuted(windows.view, moved_last(3 + 2 * rank, Axes(2 + rank)));
    weight.view = permuted(weight.view, moved_last(3 + rank, Axes(2)));
  }
  const Read right = view(view(in_memory(weight), Prim::Reshape, filters), Prim::Permute,
                          attr::Permute{{0, 2, 1}});
  const Shape sizes = {shape[0], count, shape[2]}, matrix = {shape[0], count, depth};
  const auto [rows, depths] = split_axes(split_axes(windows.view, 1).second, 1 + rank);
  Reads reads = {windows, right};
  if (reshaped(windows.view, matrix) || (!source(right).is_invariant && suits_dots(sizes, right))) {
    reads[0] = view(windows, Prim::Reshape, attr::NewShape{matrix});
  } else {
    const OpId positions = add({OpKind::Index, int64}).source;
    reads[0].view = {matrix, {windows.view.strides[0], 0, 0}, windows.view.offset};
    reads.push_back(copy({positions, rows}));
    reads.push_back(copy({positions, depths}));
  }
  Shape channels_last = rows.sizes;
  channels_last.insert_at(0, shape[0]);
  channels_last.push_back(shape[2]);
  Axes order = in_order(2 + rank);
  order.insert_at(2, static_cast<int64_t>(2 + rank));
  return {multiply(dtype, sizes, reads).source, permuted(View::row_major(channels_last), order)};
}

}  // namespace gradfuse::detail::codegen
