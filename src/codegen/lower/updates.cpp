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

std::vector<bool> only_read_back(const Graph& graph, const std::vector<int>& uses) {
  std::vector<bool> found(graph.size());
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& gather = graph[id];
    if (gather.prim != Prim::Gather) continue;
    const Node& table = graph[gather.operands[0]];
    found[gather.operands[0]] = table.prim == Prim::Scatter && uses[gather.operands[0]] == 1 &&
                                table.operands[1] == gather.operands[1] &&
                                table.attributes().axis() == gather.attributes().axis();
  }
  return found;
}

bool Lowering::is_whole(const Read& read) const {
  const OpId owner = program_.owner(read.source);
  const Op& op = program_.ops[owner];
  const Dim count = op.kind == OpKind::Input ? graph_[op.node].type().numel() : op.rows();
  return is_sequential(read.view) && same(product(read.view.sizes), count);
}

Read Lowering::take_over(const Read& read, std::vector<OpId>& after) {
  const Op& op = source(read);
  if (memory_[read.source].uses_left > 1 || op.is_free() || op.is_invariant || !is_whole(read))
    return copy(read);
  const std::vector<OpId> readers = memory_[read.source].readers;
  if (op.needs_kernel() || memory_[read.source].is_updated_input) {
    after.insert(after.end(), readers.begin(), readers.end());
    program_.ops[read.source].is_overwritten = true;
    return {read.source, View::row_major(read.view.sizes)};
  }
  // If this input is donated, the copy is skipped. That is allowed only if it is the last to read.
  Op last = copy_of(read);
  last.after = readers;
  return add(std::move(last));
}

Read Lowering::update(Op op, Read target, const Axes& columns, const View& result) {
  // The update changes the target's memory, so a loop has to compute the target in every iteration.
  if (steadiness_[node_] != Steadiness::Value) program_.ops[target.source].is_invariant = false;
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
  const Read index = checked_indices(in[1], shape[axis]);
  const int64_t copies =
      combine == Prim::Add ? policy_.scattered_copies(shape, axis, index.view.sizes[axis]) : 1;
  if (copies > 1) return add_through_copies({in[0], index, in[2]}, axis, copies);
  std::vector<OpId> after;
  Read target = is_only_read_back_[node_] ? add({OpKind::Empty, source(in[0]).dtype, shape})
                                          : take_over(in[0], after);
  return scatter_into(target, {in[2], index}, axis, combine, std::move(after));
}

Read Lowering::scatter_into(Read target, Reads reads, size_t axis, Prim combine,
                            std::vector<OpId> after) {
  const View whole = target.view;
  target.view.sizes = reads[1].view.sizes;
  const Dim stride = std::exchange(target.view.strides[axis], 0);
  return update({.kind = OpKind::Update,
                 .dtype = source(target).dtype,
                 .reads = std::move(reads),
                 .prim = combine,
                 .after = std::move(after),
                 .size = stride},
                target, axis, whole);
}

/// Each of some tables of zeros takes an equal run of the updates, so that threads can share the
/// work. The few that are left go into the sum of those tables.
Read Lowering::add_through_copies(const Reads& in, size_t axis, int64_t copies) {
  const DType dtype = source(in[0]).dtype;
  const Dim count = in[1].view.sizes[axis];
  const Dim run = count / copies;
  Reads runs = {in[2], in[1]}, rest = runs;
  for (Read& read : runs) {
    read.view.sizes[axis] = run;
    insert_axis(read.view, 0, copies, read.view.strides[axis] * run);
  }
  for (Read& read : rest)
    read = view(read, Prim::Slice, attr::Slice{axis, run * copies, count - run * copies});
  Shape shape = in[0].view.sizes;
  shape.insert_at(0, copies);
  const Read tables =
      scatter_into(copy(constant({dtype, shape}, false)), runs, axis + 1, Prim::Add, {});
  // Subtracting the negated sums keeps the sign of a zero that no update reaches.
  const Read zeros = constant({dtype, in[0].view.sizes}, false);
  const Read negated = map(Prim::Sub, dtype, {zeros, reduce(Prim::Add, dtype, {tables}, Axes(0))});
  Read total = map(Prim::Sub, dtype, {in[0], negated});
  return is(count - run * copies, 0) ? total : scatter_into(copy(total), rest, axis, Prim::Add, {});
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
