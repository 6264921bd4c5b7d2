#include <algorithm>

#include "codegen/lower/lowering.h"

// Chooses the order in which each op walks its axes, and so the layout of its result. For example,
// `exp(a + b)` of column-major operands can stay column-major throughout. It also inserts a copy
// where reading a strided operand directly would be slower.

namespace gradfuse::detail::codegen {
namespace {

/// Whether a copy is better done in squares, which are transposed in registers, than by gathers.
bool is_transposition(const View& view, const TargetPolicy::Layouts& limits) {
  const View walk = coalesced(view);
  const std::optional<size_t> unit = densest_axis(walk);
  if (!unit || *unit + 1 == walk.sizes.size() || is(walk.strides.back(), 0) ||
      is(walk.strides.back(), 1))
    return false;
  const int64_t across = hint(walk.sizes[*unit]);
  return std::min(across, hint(walk.sizes.back())) >= limits.least_transposed_side &&
         hint(product(walk.sizes)) >= limits.least_transposed_elements;
}

bool repeats(const View& view, size_t axes) {
  for (size_t axis = 0; axis < axes; ++axis) {
    if (is(view.strides[axis], 0) && !is(view.sizes[axis], 1)) return true;
  }
  return false;
}

/// The order for a value whose operands suggest none. It is row-major, unless the last axis is too
/// short to fill a vector and the one before it is long, when the two are swapped. An example is
/// the [n, n, 3] differences between all pairs of n points.
Axes order_for_vectors(const Shape& sizes, size_t axes, const TargetPolicy::Layouts& limits) {
  Axes order = in_order(sizes.size());
  Axes long_axes;
  for (const int64_t axis : std::span(order).first(axes)) {
    if (!is(sizes[static_cast<size_t>(axis)], 1)) long_axes.push_back(axis);
  }
  if (long_axes.size() < 3) return order;
  const auto last = static_cast<size_t>(long_axes.back());
  const auto before = static_cast<size_t>(long_axes[long_axes.size() - 2]);
  if (hint(sizes[last]) < limits.short_axis && hint(sizes[before]) >= limits.long_axis)
    std::swap(order[last], order[before]);
  return order;
}

size_t count_long_axes(const Node& node) {
  return node.type().rank() - static_cast<size_t>(std::ranges::count_if(
                                  node.type().shape, [](const Dim& size) { return is(size, 1); }));
}

bool keeps_order(const Node& node) {
  if (node.prim != Prim::Permute)
    return node.prim == Prim::Reshape || info(node.prim).kind == PrimKind::Elementwise;
  int64_t last = -1;
  for (size_t axis = 0; axis < node.type().rank(); ++axis) {
    if (is(node.type().shape[axis], 1)) continue;
    if (std::exchange(last, node.as<attr::Permute>().axes[axis]) >
        node.as<attr::Permute>().axes[axis])
      return false;
  }
  return true;
}

}  // namespace

std::vector<bool> ending_row_major(const Graph& graph) {
  std::vector<bool> wanted(graph.size()), free(graph.size());
  for (const NodeId id : graph.outputs) wanted[id] = true;
  for (NodeId id = graph.size(); id-- > 0;) {
    wanted[id] = wanted[id] || !free[id];
    for (const NodeId operand : graph[id].operands) {
      const bool merges = graph[id].prim == Prim::Reshape &&
                          count_long_axes(graph[id]) < count_long_axes(graph[operand]);
      if (!merges && (!wanted[id] || !keeps_order(graph[id]))) free[operand] = true;
    }
  }
  return wanted;
}

Op Lowering::copy_of(const Read& read) const {
  const bool transposes = !source(read).is_free() && is_transposition(read.view, policy_.layouts);
  return {
      transposes ? OpKind::Transpose : OpKind::Map, source(read).dtype, read.view.sizes, {read}};
}

Read Lowering::shared(Op op) {
  const Read& read = op.reads[0];
  std::vector<OpId>& known = shared_[read.source];
  for (const OpId id : known) {
    const Op& other = program_.ops[id];
    if (other.kind == op.kind && other.reads.size() == 1 && other.form == op.form &&
        other.dtype == op.dtype && !other.is_overwritten && same(other.space, op.space) &&
        same(other.reads[0].view, read.view))
      return {id, View::row_major(op.space)};
  }
  const Read result = add(std::move(op));
  known.push_back(result.source);
  return result;
}

std::optional<Read> Lowering::interleaved_transposes(const Node& node, const Reads& parts) {
  const Shape& shape = node.type().shape;
  if (parts.size() != 2 || node.attributes().axis() + 1 != shape.size() || !is(shape.back(), 2))
    return std::nullopt;
  Op both{OpKind::Transpose, node.type().dtype, source(parts[0]).space};
  for (const Read& part : parts) {
    const Op& op = source(part);
    if (op.kind != OpKind::Transpose || op.reads.size() > 1 || !is_sequential(part.view) ||
        op.is_overwritten || !is(part.view.sizes.back(), 1) || source(op.reads[0]).is_overwritten ||
        memory_[part.source].uses_left > 1 ||
        !same(op.reads[0].view, source(parts[0]).reads[0].view))
      return std::nullopt;
    both.reads.push_back(op.reads[0]);
  }
  both.space.push_back(2);
  return Read{add(std::move(both)).source, View::row_major(shape)};
}

Read Lowering::without_gathers(const Read& read) {
  const View once = without_repeats(read.view);
  const View walk = coalesced(read.view);
  // What is read many times over is worth gathering once.
  const bool gathers_often =
      !walk.sizes.empty() && hint(walk.strides.back()) > 1 &&
      hint(walk.sizes.back()) >= policy_.layouts.short_axis &&
      hint(product(once.sizes)) <= hint(product(walk.sizes)) / policy_.layouts.least_gathered_reuse;
  if (source(read).is_free() || !(gathers_often || is_transposition(once, policy_.layouts)))
    return read;
  const Read turned = shared(copy_of({read.source, once}));
  return view(turned, Prim::Expand, attr::NewShape{read.view.sizes});
}

Axes Lowering::order_for(std::span<const Read> reads, size_t axes) const {
  const Axes plain = in_order(reads[0].view.sizes.size());
  std::optional<Axes> order;
  bool follows_work = false;
  bool agree = true;
  for (const Read& read : reads) {
    if (source(read).is_free() || repeats(read.view, axes)) continue;
    const Axes own = memory_order(read.view, axes);
    agree = agree && own == order.value_or(own);
    if (!order || (!follows_work && source(read).needs_kernel())) order = own;
    follows_work = follows_work || source(read).needs_kernel();
  }
  // A value that has to be row-major in the end is computed that way, which saves a copy. The
  // exception is when its operands agree on another order and it can fuse with the op that makes
  // one.
  return ends_row_major_[node_] && !(agree && follows_work)
             ? plain
             : order.value_or(order_for_vectors(reads[0].view.sizes, axes, policy_.layouts));
}

Read Lowering::add_in_memory_order(Op op) {
  const size_t rows = op.space.size() - op.column_axes;
  Axes order = order_for(op.reads, rows);
  for (Read& read : op.reads) {
    read.view = permuted(read.view, order);
    if (op.kind == OpKind::Map) read = without_gathers(read);
  }
  op.space = op.reads[0].view.sizes;
  order.resize(rows);
  return view(add(std::move(op)), Prim::Permute, attr::Permute{inverse(order)});
}

Read Lowering::laid_out(Op op, const Axes& order) {
  op.space = permuted(View::repeating(op.space), order).sizes;
  for (Read& read : op.reads) read.view = permuted(read.view, order);
  return view(add(std::move(op)), Prim::Permute, attr::Permute{inverse(order)});
}

}  // namespace gradfuse::detail::codegen
