#include "codegen/lower/lowering.h"
#include "codegen/scalars/scalar_kernel.h"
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
    program.ops[id].for_each_prerequisite([&](OpId source) { needed[source] = true; });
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
      is_lowered_(graph.size()),
      uses_(count_uses(graph)),
      is_only_read_back_(only_read_back(graph, uses_)) {}

Program Lowering::run(const Inputs& inputs, const Strips* strips) {
  is_loop_body_ = !inputs.invariant.empty();
  program_.values.resize(graph_.size());
  steadiness_ = inputs.steady ? find_steady_nodes(graph_, *inputs.steady)
                              : std::vector<Steadiness>(graph_.size());
  program_.keeps_work = std::ranges::count(steadiness_, Steadiness::None) < std::ssize(steadiness_);
  for (size_t i = 0; i < inputs.layouts.size(); ++i) {
    node_ = graph_.inputs()[i];
    set_value(node_, {add({OpKind::Input, graph_[node_].type().dtype}).source, inputs.layouts[i]});
    memory_[i].is_updated_input = std::ranges::count(inputs.updated, i) > 0;
    program_.ops.back().is_invariant =
        is_loop_body_ ? inputs.invariant[i] : steadiness_[node_] == Steadiness::Value;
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

  add_outputs(inputs.updated);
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
  set_value(id, value_of(graph_[id], operands));
  is_lowered_[id] = true;
  // The parts of an inner concatenation are read later, by the outer one.
  if (is_inner_concat_[id]) return;
  for (const Read& operand : operands) --memory_[operand.source].uses_left;
}

void Lowering::set_value(NodeId id, const Read& value) {
  program_.values[id] = value;
  memory_[value.source].uses_left += uses_[id];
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
    case Flip:
    case Window: return view(in[0], node.prim, at);
    case Slice: return slice(node, in[0]);
    case Sum: return sum(node, in);
    case Prod: return reduce(Prim::Mul, dtype, in, at.as<attr::Reduce>().axes);
    case Max:
    case FirstMax: return reduce(Prim::Maximum, dtype, in, at.as<attr::Reduce>().axes);
    case Min: return reduce(Prim::Minimum, dtype, in, at.as<attr::Reduce>().axes);
    case Contract: return cast(contract(in, node.type()), dtype);
    case Convolve: return cast(convolve(in[0], in[1], node), dtype);
    case Gather: return gather(in[0], in[1], at.axis());
    case Scatter: return scatter(in, at.axis(), Prim::Alias);
    case ScatterAdd: {
      // Integers wrap, so they need no wider sums.
      const DType wide = is_floating_point(dtype) ? summing_dtype(dtype) : dtype;
      return cast(scatter({cast(in[0], wide), in[1], cast(in[2], wide)}, at.axis(), Prim::Add),
                  dtype);
    }
    case Concat: {
      std::optional<Read> joined = interleaved_transposes(node, in);
      if (!joined) joined = join(node_, in);
      return joined ? *joined : concat(node_);
    }
    case OverlapAdd: return cast(overlap_add(cast(in[0], summing_dtype(dtype)), node), dtype);
    case CumSum:
    case Recurrence: return scan(in, at.axis());
    case ArgSort: return sort(in[0], at.as<attr::Sort>().descending, node.type().shape.back());
    case Cholesky:
    case Lu: return factorize(node, in[0]);
    case Solve:
    case SolveLower: return solve(node, in);
    case LogDet: return log_det(in[1], in[2]);
    case Call:
      if (node.callee()->composite()) return attend(node, in);
      return dynamic_cast<const ScalarKernel*>(node.callee()) ? scalars(node, in) : call(node, in);
    case Result: return result_of(node, in[0]);
    case Input: break;
  }
  fail("internal error: an input needs no lowering");
}

/// The start of a sorted order is found by selection. The whole sort is then unused, unless
/// something else reads it.
Read Lowering::slice(const Node& node, const Read& whole) {
  const auto& [axis, start, length] = node.as<attr::Slice>();
  if (graph_[node.operands[0]].prim == Prim::ArgSort && source(whole).kind == OpKind::Sort &&
      axis + 1 == node.type().rank() && is(start, 0) &&
      4 * hint(length) <= hint(whole.view.sizes[axis])) {
    const Read rows = source(whole).reads[0];
    if (!source(rows).is_overwritten)
      return sort(rows, std::get<bool>(source(whole).value), length);
  }
  return view(whole, node.prim, node.attributes());
}

Read Lowering::sort(const Read& rows, bool descending, const Dim& count) {
  Shape space = rows.view.sizes;
  space.back() = count;
  return add({.kind = OpKind::Sort,
              .dtype = int64,
              .space = space,
              .reads = {in_memory(rows)},
              .value = descending});
}

Read Lowering::dense(const Read& read) {
  if (is(product(read.view.sizes), 0))
    return add({OpKind::Empty, source(read).dtype, read.view.sizes});
  return source(read).is_free() || !is_sequential(read.view) ? copy(read) : read;
}

Read Lowering::call(const Node& node, Reads in) {
  Op op{.kind = OpKind::Nested,
        .dtype = bool_,
        .call = std::make_shared<const attr::Call>(node.as<attr::Call>())};
  const Subgraph& callee = *node.callee();
  const std::vector<TensorType> types = output_types(callee.graph());
  const UpdatedInputs updated =
      callee.is_closed() ? UpdatedInputs(types.size()) : updated_inputs(*callee.control());
  for (size_t i = 0; i < in.size(); ++i)
    in[i] = std::ranges::count(updated, i) > 0 ? take_over(in[i], op.after) : dense(in[i]);
  // A loop around this call has to make those values again in each iteration.
  for (const std::optional<size_t> input : updated) {
    if (input) program_.ops[in[*input].source].is_invariant = false;
  }
  const Substitution sizes(callee.graph().symbols, op.call->sizes);
  for (size_t i = 0; i < types.size(); ++i) {
    const std::optional<size_t> input = updated[i];
    const Shape shape = sizes(types[i].shape);
    in.push_back(input ? Read{in[*input].source, View::row_major(shape)}
                       : add({OpKind::Empty, types[i].dtype, shape}));
  }
  op.reads = std::move(in);
  return add(std::move(op));
}

Read Lowering::scalars(const Node& node, Reads in) {
  for (Read& read : in) read = in_memory(read);
  for (const TensorType& type : output_types(node.callee()->graph()))
    in.push_back(add({OpKind::Empty, type.dtype, type.shape}));
  return add(
      {.kind = OpKind::Scalars,
       .dtype = bool_,
       .reads = std::move(in),
       .scalars = std::static_pointer_cast<const ScalarKernel>(node.as<attr::Call>().callee)});
}

Read Lowering::result_of(const Node& node, const Read& whole) {
  const size_t position = node.as<attr::Result>().position;
  const Node& maker = graph_[node.operands[0]];
  if (results_.contains(node.operands[0])) return results_.at(node.operands[0])[position];
  return filled(whole, Read(source(whole).reads[maker.operands.size() + position]));
}

Read Lowering::filled(const Read& nested, const Read& memory) {
  return add({.kind = OpKind::Filled,
              .dtype = source(memory).dtype,
              .space = memory.view.sizes,
              .reads = {nested},
              .target = memory});
}

void Lowering::add_outputs(const UpdatedInputs& updated) {
  std::vector<bool> taken(program_.ops.size());
  std::vector<std::pair<size_t, Read>> elsewhere;
  for (size_t i = 0; i < graph_.outputs.size(); ++i) {
    node_ = graph_.outputs[i];
    const TensorType& type = graph_[node_].type();
    const Read value = program_.values[node_];
    const OpId owner = program_.owner(value.source);
    if (updated.empty() || !updated[i]) {
      program_.outputs.push_back(own_output(type, value, taken));
      continue;
    }
    program_.outputs.push_back({type, value.source});
    if (updated[i] != owner || !is_whole(value))
      elsewhere.emplace_back(i, memory_[owner].is_updated_input ? copy(value) : value);
  }
  // An output that shares an input's memory, but is not there yet, goes there after all else.
  for (const auto& [output, value] : elsewhere) {
    node_ = graph_.outputs[output];
    const OpId writer = memory_[updated[output].value_or(0)].writer;
    const View view = View::row_major(value.view.sizes);
    const Op op{.kind = OpKind::Update,
                .dtype = source(value).dtype,
                .reads = {value},
                .after = memory_[writer].readers};
    program_.outputs[output].op = update(op, {writer, view}, {}, view).source;
  }
}

ProgramOutput Lowering::own_output(const TensorType& type, const Read& value,
                                   std::vector<bool>& taken) {
  if (is(type.numel(), 0)) return {type, std::nullopt};
  const Op& op = source(value);
  if (op.needs_kernel() && is_whole(value) && !taken[value.source] && !op.is_invariant &&
      !memory_[program_.owner(value.source)].is_updated_input) {
    taken[value.source] = true;
    return {type, value.source};
  }
  const OpId id = copy(value).source;
  // Each iteration of a loop may put an output at another address, so the copy must run every time.
  program_.ops[id].is_invariant = false;
  return {type, id};
}

Program lower(const Graph& graph, const Inputs& inputs, const TargetPolicy& policy,
              const Strips* strips) {
  return Lowering(graph, policy).run(inputs, strips);
}

}  // namespace gradfuse::detail::codegen
