#include "codegen/lower/lowering.h"
#include "ir/passes.h"

// Lowering turns each node of a graph into ops, which are loops over strided memory. A view node
// only changes the strides of later reads: `exp(transpose(x))` is one map that reads `x` with its
// strides swapped. This file has the walk over the graph, and the choice of op for each primitive.

namespace gradfuse::detail::codegen {
namespace {

/// Whether the op makes a check that has to happen even if nothing reads its result.
bool has_check_to_keep(const Graph& graph, const Op& op) {
  const auto is_kept = [&](NodeId id) { return is_check_to_keep(graph[id]); };
  if (op.strips) return std::ranges::any_of(op.strips->members, is_kept);
  return op.may_fail() && is_kept(op.node);
}

std::vector<OpId> find_unread_checks(const Graph& graph, const Program& program) {
  std::vector<bool> needed(program.ops.size());
  for (const OpId id : program.roots()) needed[id] = true;
  std::vector<OpId> checks;
  for (auto id = static_cast<OpId>(program.ops.size()); id-- > 0;) {
    if (!needed[id] && !has_check_to_keep(graph, program.ops[id])) continue;
    if (!needed[id]) checks.push_back(id);
    program.ops[id].for_each_source([&](OpId source) { needed[source] = true; });
  }
  return checks;
}

}  // namespace

Lowering::Lowering(const Graph& graph, const TargetPolicy& policy)
    : graph_(graph),
      policy_(policy),
      ends_row_major_(ending_row_major(graph)),
      is_inner_concat_(inner_concatenations(graph)),
      feeds_only_maps_(feeding_only_maps(graph)),
      is_lowered_(graph.size()) {}

Program Lowering::run(const Inputs& inputs, const Strips* strips) {
  is_loop_body_ = !inputs.invariant.empty();
  program_.values.resize(graph_.size());
  for (size_t i = 0; i < inputs.layouts.size(); ++i) {
    node_ = graph_.inputs()[i];
    program_.values[node_] = {add({OpKind::Input, graph_[node_].type().dtype}).source,
                              inputs.layouts[i]};
    program_.ops.back().is_invariant = is_loop_body_ && inputs.invariant[i];
  }

  std::unordered_map<NodeId, std::shared_ptr<const StripLoop>> loops;
  for (size_t i = 0; strips && i < strips->loops.size(); ++i) {
    const StripLoop& loop = *strips->loops[i];
    loops[loop.members[0]] = strips->loops[i];
    for (const NodeId id : loop.members) is_inner_concat_[id] = false;
    for (const StripLoop::Input& input : loop.inputs) is_inner_concat_[input.node] = false;
  }
  for (NodeId position = 0; position < graph_.size(); ++position) {
    const NodeId id = strips ? strips->order[position] : position;
    if (const auto loop = loops.find(id); loop != loops.end()) {
      loop_over_strips(loop->second);
      position += static_cast<NodeId>(loop->second->members.size() - 1);
    } else if (graph_[id].prim != Prim::Input) {
      lower_node(id);
    }
  }

  std::vector<bool> taken(program_.ops.size());
  for (const NodeId id : graph_.outputs) {
    node_ = id;
    add_output(graph_[id].type(), program_.values[id], taken);
  }
  program_.unread_checks = find_unread_checks(graph_, program_);
  return std::move(program_);
}

void Lowering::enter(NodeId id) {
  node_ = id;
  origin_ = graph_[id].origin;
}

void Lowering::lower_node(NodeId id) {
  Reads operands;
  for (const NodeId operand : graph_[id].operands) operands.push_back(program_.values[operand]);
  enter(id);
  program_.values[id] = value_of(graph_[id], operands);
  is_lowered_[id] = true;
}

Read Lowering::value_of(const Node& node, const Reads& in) {
  const Attributes& at = node.attributes();
  const DType dtype = node.type().dtype;
  if (is(node.type().numel(), 0) || is_inner_concat_[node_]) return constant(node.type(), false);
  if (const auto* own = at.find<attr::Check>()) return check(in[0], own->bound, own->role);
  if (is_elementwise(node.prim)) return map(node.prim, dtype, in);
  using enum StructuredPrim;
  switch (static_cast<StructuredPrim>(node.prim)) {
    case Constant: return constant(node.type(), at.as<attr::Constant>().value);
    case Size: return add({.kind = OpKind::Size, .dtype = int64, .size = at.as<attr::Size>().size});
    case Iota: return add({OpKind::Index, int64, node.type().shape});
    case Alias:
    case Detach:
    case Reassigned:
    case Contiguous:
    case Barrier: return in[0];
    case Expand:
    case Permute:
    case Reshape:
    case Slice:
    case Flip:
    case Window: return view(in[0], node.prim, at);
    case Sum: return sum(node, in);
    case Prod: return reduce(Prim::Mul, dtype, in, at.as<attr::Reduce>().axes);
    case Max:
    case FirstMax: return reduce(Prim::Maximum, dtype, in, at.as<attr::Reduce>().axes);
    case Min: return reduce(Prim::Minimum, dtype, in, at.as<attr::Reduce>().axes);
    case Contract: return cast(contract(in[0], in[1], node.type()), dtype);
    case Convolve: return cast(convolve(in[0], in[1], node), dtype);
    case Gather: return gather(in[0], in[1], at.axis());
    case Scatter: return scatter(in, at.axis(), Prim::Alias);
    case ScatterAdd: {
      const DType wide = summing_dtype(dtype);
      return cast(scatter({cast(in[0], wide), in[1], cast(in[2], wide)}, at.axis(), Prim::Add),
                  dtype);
    }
    case Concat: {
      const std::optional<Read> joined = join(node_, in);
      return joined ? *joined : concat(node_);
    }
    case OverlapAdd: return cast(overlap_add(cast(in[0], summing_dtype(dtype)), node), dtype);
    case CumSum:
    case Recurrence: return scan(in, at.axis());
    case ArgSort: return sort(in[0], at.as<attr::Sort>().descending);
    case Cholesky:
    case Solve:
    case SolveLower: return cast(factorize(node, in, node.type().shape), dtype);
    case LogDet: return factorize_to_several(node, in);
    case Call: return call(node, in);
    case Result: return result_of(node, in[0]);
    case Input: break;
  }
  fail("internal error: an input needs no lowering");
}

Read Lowering::sort(const Read& rows, bool descending) {
  return add({.kind = OpKind::Sort,
              .dtype = int64,
              .space = rows.view.sizes,
              .reads = {in_memory(rows)},
              .value = descending});
}

Read Lowering::dense(const Read& read) {
  if (is(product(read.view.sizes), 0))
    return add({OpKind::Empty, source(read).dtype, read.view.sizes});
  return source(read).is_free() || !is_sequential(read.view) ? copy(read) : read;
}

Read Lowering::call(const Node& node, Reads in) {
  for (Read& read : in) read = dense(read);
  const auto own = std::make_shared<const attr::Call>(node.as<attr::Call>());
  const Graph& callee = own->callee->graph();
  const Substitution sizes(callee.symbols, own->sizes);
  for (const NodeId output : callee.outputs)
    in.push_back(
        add({OpKind::Empty, callee[output].type().dtype, sizes(callee[output].type().shape)}));
  return add({.kind = OpKind::Nested, .dtype = bool_, .reads = std::move(in), .call = own});
}

Read Lowering::result_of(const Node& node, const Read& whole) {
  const size_t position = node.as<attr::Result>().position;
  const Node& maker = graph_[node.operands[0]];
  if (maker.prim == Prim::Call)
    return filled(whole, Read(source(whole).reads[maker.operands.size() + position]));
  const Shape counts = counts_for_each_matrix(maker);
  Dim start = 0;
  for (const Dim& count : std::span(counts).first(position)) start += count;
  const Read own =
      view(whole, Prim::Slice, attr::Slice{whole.view.sizes.size() - 1, start, counts[position]});
  return cast(view(own, Prim::Reshape, attr::NewShape{node.type().shape}), node.type().dtype);
}

Read Lowering::filled(const Read& nested, const Read& memory) {
  return add({.kind = OpKind::Filled,
              .dtype = source(memory).dtype,
              .space = memory.view.sizes,
              .reads = {nested},
              .target = memory});
}

Shape Lowering::counts_for_each_matrix(const Node& node) const {
  SmallVector<const TensorType*, 2> operands;
  for (const NodeId operand : node.operands) operands.push_back(&graph_[operand].type());
  Shape counts;
  for (size_t i = 0; i < node.result_count(); ++i) {
    const TensorType type = result_type(node.prim, operands, node.attributes(), i);
    counts.push_back(product(std::span(type.shape).subspan(operands[0]->rank() - 2)));
  }
  return counts;
}

/// Lowers a factorisation that has several results. An op has only one, so the results for each
/// matrix lie one after another along its last axis, and `result_of` slices them apart.
Read Lowering::factorize_to_several(const Node& node, const Reads& in) {
  Shape space(in[0].view.sizes.begin(), in[0].view.sizes.end() - 2);
  space.push_back(0);
  for (const Dim& count : counts_for_each_matrix(node)) space.back() += count;
  return factorize(node, in, space);
}

Read Lowering::factorize(const Node& node, Reads in, const Shape& space) {
  for (Read& read : in) read = dense(cast(read, float64));
  return add({.kind = OpKind::Factorize,
              .dtype = float64,
              .space = space,
              .reads = in,
              .prim = node.prim,
              .value = can_raise(node),
              .role = CheckRole::Invertible});
}

void Lowering::add_output(const TensorType& type, const Read& value, std::vector<bool>& taken) {
  if (is(type.numel(), 0)) {
    program_.outputs.push_back({type, std::nullopt});
    return;
  }
  const Op& op = source(value);
  const Dim count = program_.ops[program_.owner(value.source)].rows();
  const bool whole = op.needs_kernel() && is_sequential(value.view) && same(count, type.numel()) &&
                     !taken[value.source] && !op.is_invariant;
  if (whole) taken[value.source] = true;
  program_.outputs.push_back({type, whole ? value.source : copy(value).source});
  // Each iteration of a loop may put an output at another address, so the copy must run every time.
  if (!whole) program_.ops.back().is_invariant = false;
}

Program lower(const Graph& graph, const Inputs& inputs, const TargetPolicy& policy,
              const Strips* strips) {
  return Lowering(graph, policy).run(inputs, strips);
}

}  // namespace gradfuse::detail::codegen
