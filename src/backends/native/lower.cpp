#include "backends/native/lowering.h"

namespace gradfuse::detail::native {

Program Lowering::run(const Graph& graph, std::span<const View> layouts) {
  std::vector<Read> values(graph.size());
  for (size_t i = 0; i < layouts.size(); ++i) {
    const NodeId id = graph.inputs()[i];
    values[id] = {add({OpKind::Input, graph[id].type.dtype}).source, layouts[i]};
  }
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (graph[id].prim == Prim::Input) continue;
    Reads operands;
    for (const NodeId operand : graph[id].operands) operands.push_back(values[operand]);
    origin_ = graph[id].origin;
    node_ = id;
    values[id] = lower_node(graph[id], operands);
  }
  std::vector<bool> taken(program_.ops.size());
  for (const NodeId id : graph.outputs) {
    node_ = id;
    add_output(graph[id].type, values[id], taken);
  }
  program_.values = std::move(values);
  return std::move(program_);
}

Read Lowering::lower_node(const Node& node, const Reads& in) {
  const Attributes& at = node.attributes();
  const DType dtype = node.type.dtype;
  if (is(node.type.numel(), 0)) return constant(node.type, false);
  switch (node.prim) {
    case Prim::Constant: return constant(node.type, at.value);
    case Prim::Size: return add({.kind = OpKind::Size, .dtype = int64, .size = at.sizes[0]});
    case Prim::Iota: return add({OpKind::Index, int64, at.sizes});
    case Prim::CheckIndex: return check(in[0], at.sizes[0], static_cast<CheckRole>(at.axes[0]));
    case Prim::Sum: return reduce(Prim::Add, dtype, in, at.axes);
    case Prim::Prod: return reduce(Prim::Mul, dtype, in, at.axes);
    case Prim::Max:
    case Prim::FirstMax: return reduce(Prim::Maximum, dtype, in, at.axes);
    case Prim::Min: return reduce(Prim::Minimum, dtype, in, at.axes);
    case Prim::Contract: return cast(contract(in[0], in[1], node.type), dtype);
    case Prim::Convolve: return cast(convolve(in[0], in[1], node), dtype);
    case Prim::Gather: return gather(in[0], in[1], at.axis());
    case Prim::Scatter: return scatter(in, at.axis(), Prim::Alias);
    case Prim::ScatterAdd: {
      const DType wide = summing_dtype(dtype);
      return cast(scatter({cast(in[0], wide), in[1], cast(in[2], wide)}, at.axis(), Prim::Add),
                  dtype);
    }
    case Prim::Concat: return concat(in, node.type, at.axis());
    case Prim::OverlapAdd: return cast(overlap_add(cast(in[0], summing_dtype(dtype)), node), dtype);
    case Prim::CumSum:
    case Prim::Recurrence: return scan(in, at.axis());
    case Prim::Barrier: return in[0];
    case Prim::Call: return flow(node, in);
    case Prim::Result: return result_of(in[0], at.axis());
    case Prim::ArgSort:
      return add({.kind = OpKind::Sort,
                  .dtype = int64,
                  .space = node.type.shape,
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
    in.push_back(add({OpKind::Empty, callee[output].type.dtype, sizes(callee[output].type.shape)}));
  return add(
      {.kind = OpKind::Flow, .dtype = bool_, .reads = std::move(in), .call = call.held_attributes});
}

Read Lowering::result_of(const Read& flow, size_t position) {
  const Op& op = source(flow);
  const Read memory = op.reads[op.call->callee->graph().inputs().size() + position];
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
              .space = node.type.shape,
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
                     !taken[value.source];
  if (whole) taken[value.source] = true;
  program_.outputs.push_back({type, whole ? value.source : copy(value).source});
}

Program lower(const Graph& graph, std::span<const View> layouts) {
  return Lowering().run(graph, layouts);
}

}  // namespace gradfuse::detail::native
