#include <algorithm>

#include "codegen/lower/lowering.h"

// Lowers the primitives that write into existing memory: concatenations, scatters, overlap-adds and
// scans. For example, a concatenation of `a` and `b` is an `Empty` op and then two updates, each of
// which writes one part and takes over the memory from the op before it.

namespace gradfuse::detail::codegen {

std::vector<bool> inner_concatenations(const Graph& graph) {
  const std::vector<int> uses = count_uses(graph);
  std::vector<bool> inner(graph.size());
  for (NodeId id = 0; id < graph.size(); ++id) {
    for (const NodeId operand : graph[id].operands) {
      inner[operand] = uses[operand] == 1 && graph[id].prim == Prim::Concat &&
                       graph[operand].prim == Prim::Concat;
    }
  }
  return inner;
}

Read Lowering::update(Op op, Read target, const Axes& columns, const View& result) {
  // The update changes the target's memory, so a loop has to compute the target in every iteration.
  program_.ops[target.source].is_invariant = false;
  Axes order = moved_last(target.view.sizes.size(), columns);
  const size_t count = order.size() - columns.size();
  Axes rows = memory_order(permuted(target.view, order), count);
  // Walking in the operand's order lets the update fuse with the op that makes it. That is done
  // only if the innermost axis stays the same, so that the writes are still contiguous.
  const Axes given = memory_order(permuted(op.reads[0].view, order), count);
  if (count > 0 && source(op.reads[0]).needs_kernel() && given[count - 1] == rows[count - 1])
    rows = given;
  std::ranges::transform(rows, order.begin(),
                         [order](int64_t axis) { return order[static_cast<size_t>(axis)]; });
  target.view = permuted(target.view, order);
  for (Read& read : op.reads) {
    read.view = permuted(read.view, order);
    if (columns.empty()) read = without_gathers(read);
  }
  op.space = target.view.sizes;
  op.column_axes = columns.size();
  if (is(op.columns(), 1)) op.column_axes = 0;
  op.target = std::move(target);
  return {add(std::move(op)).source, result};
}

/// Two indices may name the same element. So the axis that they run along is made the columns,
/// which one thread walks in order.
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
                target, axis, View::row_major(shape));
}

Read Lowering::concat(NodeId id) {
  const TensorType& type = graph_[id].type();

  struct Part {
    NodeId node;
    Shape corner;
  };
  std::vector<Part> parts;
  for (std::vector<Part> open = {{id, View::repeating(type.shape).strides}}; !open.empty();) {
    Part part = std::move(open.back());
    open.pop_back();
    const Node& node = graph_[part.node];
    if (is(node.type().numel(), 0)) continue;
    if (part.node != id && !is_inner_concat_[part.node]) {
      if (same(node.type(), type)) return program_.values[part.node];
      parts.push_back(std::move(part));
      continue;
    }
    for (size_t i = 0; i < node.operands.size(); ++i) {
      open.push_back({node.operands[i], part.corner});
      part.corner[node.attributes().axis()] += node.as<attr::Concat>().lengths[i];
    }
  }
  std::ranges::reverse(parts);

  const auto weight = [&](const Part& part) {
    const Read& read = program_.values[part.node];
    return source(read).is_free() ? 0 : hint(product(read.view.sizes));
  };
  const Read& largest = program_.values[std::ranges::max(parts, {}, weight).node];
  Read result =
      laid_out({OpKind::Empty, type.dtype, type.shape},
               ends_row_major_[id] ? in_order(type.rank()) : order_for({&largest, 1}, type.rank()));
  for (const Part& part : parts) {
    Read target = result;
    target.view.sizes = graph_[part.node].type().shape;
    for (size_t axis = 0; axis < type.rank(); ++axis)
      target.view.offset += part.corner[axis] * target.view.strides[axis];
    result =
        update({.kind = OpKind::Update, .dtype = type.dtype, .reads = {program_.values[part.node]}},
               target, {}, result.view);
  }
  return result;
}

Read Lowering::overlap_add(const Read& windows, const Node& node) {
  const auto& at = node.as<attr::OverlapAdd>();
  const DType dtype = source(windows).dtype;
  const Shape& sizes = windows.view.sizes;
  const Shape& shape = node.type().shape;
  Read zeros = constant({dtype, shape}, false);
  if (is(product(sizes), 0)) return zeros;
  if (same(at.step, sizes.back()) && is(at.dilation, 1) &&
      same(at.length, sizes[at.axis] * sizes.back())) {
    // The windows lie end to end.
    Axes order = in_order(shape.size());
    order.insert_at(at.axis + 1, std::ssize(shape));
    return view({windows.source, permuted(windows.view, order)}, Prim::Reshape,
                attr::NewShape{shape});
  }

  Axes order = order_for({&windows, 1}, shape.size());
  order.pop_back();
  const Read result = laid_out({OpKind::Map, dtype, shape, {zeros}},
                               ends_row_major_[node_] ? in_order(shape.size()) : order);
  const Read target =
      view(result, Prim::Window,
           attr::Window{at.axis, sizes[at.axis], sizes.back(), at.step, at.dilation});
  const Dim gap = at.step - (sizes.back() - 1) * at.dilation;
  const bool apart = is(sizes.back(), 1) || (!gap.is_symbolic() && hint(gap) > 0);
  return update({.kind = OpKind::Update, .dtype = dtype, .reads = {windows}, .prim = Prim::Add},
                target, apart ? Axes() : Axes{std::ssize(sizes) - 1, static_cast<int64_t>(at.axis)},
                result.view);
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
      add({OpKind::Empty, dtype, shape}), axis, View::row_major(shape));
}

}  // namespace gradfuse::detail::codegen
