#include "backends/native/lowering.h"
#include "ir/passes.h"

namespace gradfuse::detail::native {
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

Lowering::Lowering(const Graph& graph, const Target& target)
    : graph_(graph),
      target_(target),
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
  switch (node.prim) {
    case Prim::Constant: return constant(node.type(), at.value);
    case Prim::Size: return add({.kind = OpKind::Size, .dtype = int64, .size = at.sizes[0]});
    case Prim::Iota: return add({OpKind::Index, int64, at.sizes});
    case Prim::CheckIndex: return check(in[0], at.sizes[0], static_cast<CheckRole>(at.axes[0]));
    case Prim::Sum: return sum(node, in);
    case Prim::Prod: return reduce(Prim::Mul, dtype, in, at.axes);
    case Prim::Max:
    case Prim::FirstMax: return reduce(Prim::Maximum, dtype, in, at.axes);
    case Prim::Min: return reduce(Prim::Minimum, dtype, in, at.axes);
    case Prim::Contract: return cast(contract(in[0], in[1], node.type()), dtype);
    case Prim::Convolve: return cast(convolve(in[0], in[1], node), dtype);
    case Prim::Gather: return gather(in[0], in[1], at.axis());
    case Prim::Scatter: return scatter(in, at.axis(), Prim::Alias);
    case Prim::ScatterAdd: {
      const DType wide = summing_dtype(dtype);
      return cast(scatter({cast(in[0], wide), in[1], cast(in[2], wide)}, at.axis(), Prim::Add),
                  dtype);
    }
    case Prim::Concat: {
      const std::optional<Read> joined = join(node_, in);
      return joined ? *joined : concat(node_);
    }
    case Prim::OverlapAdd: return cast(overlap_add(cast(in[0], summing_dtype(dtype)), node), dtype);
    case Prim::CumSum:
    case Prim::Recurrence: return scan(in, at.axis());
    case Prim::Barrier: return in[0];
    case Prim::Call: return flow(node, in);
    case Prim::Result: return result_of(in[0], at.axis());
    case Prim::ArgSort:
      return add({.kind = OpKind::Sort,
                  .dtype = int64,
                  .space = node.type().shape,
                  .reads = {in_memory(in[0])},
                  .value = at.axes[0] != 0});
    default: break;
  }
  switch (info(node.prim).kind) {
    case PrimKind::View: return view(in[0], node.prim, at);
    case PrimKind::Factorization: return cast(factorize(node, in), dtype);
    default: return map(node.prim, dtype, in);
  }
}

Read Lowering::dense(const Read& read) {
  if (is(product(read.view.sizes), 0))
    return add({OpKind::Empty, source(read).dtype, read.view.sizes});
  return source(read).is_free() || !is_sequential(read.view) ? copy(read) : read;
}

Read Lowering::flow(const Node& call, Reads in) {
  for (Read& read : in) read = dense(read);
  const Graph& callee = call.attributes().callee->graph();
  const Substitution sizes(callee.symbols, call.attributes().sizes);
  for (const NodeId output : callee.outputs)
    in.push_back(
        add({OpKind::Empty, callee[output].type().dtype, sizes(callee[output].type().shape)}));
  return add(
      {.kind = OpKind::Flow, .dtype = bool_, .reads = std::move(in), .call = call.held_attributes});
}

Read Lowering::result_of(const Read& flow, size_t position) {
  const Op& op = source(flow);
  return filled(flow, Read(op.reads[op.call->callee->graph().inputs().size() + position]));
}

Read Lowering::filled(const Read& flow, const Read& memory) {
  return add({.kind = OpKind::Filled,
              .dtype = source(memory).dtype,
              .space = memory.view.sizes,
              .reads = {flow},
              .target = memory});
}

Read Lowering::factorize(const Node& node, Reads in) {
  for (Read& read : in) read = dense(cast(read, float64));
  return add({.kind = OpKind::Factorize,
              .dtype = float64,
              .space = node.type().shape,
              .reads = in,
              .prim = node.prim,
              .value = node.prim == Prim::Solve && node.attributes().axes[0] != 0,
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
  // Each turn of a loop has other memory for it.
  if (!whole) program_.ops.back().is_invariant = false;
}

Program lower(const Graph& graph, const Inputs& inputs, const Target& target,
              const Strips* strips) {
  return Lowering(graph, target).run(inputs, strips);
}

}  // namespace gradfuse::detail::native
