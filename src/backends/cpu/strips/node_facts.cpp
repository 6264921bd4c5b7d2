#include "backends/cpu/strips/node_facts.h"

#include <algorithm>

#include "codegen/lower/steady.h"

namespace gradfuse::detail::cpu {
namespace {

/// Every loop that uses a literal computes it again, so a literal has to be cheap.
constexpr int most_literal_steps = 16;

int64_t typical_bytes(const Dim& count, DType dtype) {
  // A size that no memory holds is refused later. Here it only must not overflow.
  return std::min(hint(count), int64_t{1} << 40) * static_cast<int64_t>(itemsize(dtype));
}

}  // namespace

int64_t stored_bytes_of(const Program& program, const Schedule& schedule, OpId id) {
  const Op& op = program.ops[id];
  const bool owns = op.kind == OpKind::Empty || (schedule.stored[id] && !op.target);
  return owns ? typical_bytes(op.rows(), op.dtype) : 0;
}

NodeFacts::NodeFacts(const Graph& graph, const Program& program, const Schedule& schedule)
    : graph_(graph), program_(program), nodes_(graph.size()) {
  std::vector<bool> passed(program.ops.size());
  for (const Kernel& kernel : schedule.kernels) {
    for (const OpId id : kernel.ops) {
      for (const Read& read : program.ops[id].reads) {
        if (!kernel.has(read.source) && program.ops[read.source].needs_kernel())
          passed[program.owner(read.source)] = true;
      }
    }
  }
  for (OpId id = 0; id < program.ops.size(); ++id) {
    Facts& facts = nodes_[program.ops[id].node];
    if (program.keeps_work && program.ops[id].is_invariant)
      facts.kept_bytes += stored_bytes_of(program, schedule, id);
    facts.stored_bytes += stored_bytes_of(program, schedule, id);
    if (passed[id]) facts.passed_bytes += stored_bytes_of(program, schedule, id);
  }
  for (const NodeId id : graph.outputs) nodes_[id].is_output = true;

  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    const PrimKind kind = info(node.prim).kind;
    nodes_[id].bytes = typical_bytes(node.type().numel(), node.type().dtype);
    bool literal =
        (kind == PrimKind::Source || kind == PrimKind::View || kind == PrimKind::Elementwise) &&
        node.prim != Prim::Input && node.prim != Prim::CheckIndex;
    int steps = kind == PrimKind::Elementwise ? info(node.prim).cost : 1;
    for (const NodeId operand : node.operands) {
      nodes_[operand].users.push_back(id);
      literal = literal && is_literal(operand);
      steps += nodes_[operand].literal_steps;
    }
    if (literal && steps <= most_literal_steps) nodes_[id].literal_steps = steps;
  }
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (graph[id].operands.empty() || stored_bytes(id) > 0) continue;
    const NodeId operand = graph[id].operands[0];
    const bool is_alone = users(operand).size() == 1 && !is_output(operand) && !is_view(operand);
    nodes_[id].is_widened = is_view(id)
                                ? is_widened(operand)
                                : is_alone && is_widening(graph, graph[id]) && feeds_product(id);
  }
}

bool NodeFacts::feeds_product(NodeId id) const {
  while (users(id).size() == 1 && is_view(users(id)[0])) id = users(id)[0];
  return users(id).size() == 1 && (graph_[users(id)[0]].prim == Prim::Contract ||
                                   graph_[users(id)[0]].prim == Prim::Convolve);
}

bool NodeFacts::is_view(NodeId id) const {
  return info(graph_[id].prim).kind == PrimKind::View && stored_bytes(id) == 0;
}

Axes NodeFacts::order(NodeId id) const {
  const size_t rank = graph_[id].type().rank();
  return is_output(id) ? in_order(rank) : memory_order(layout(id), rank);
}

const std::vector<Cut>& NodeFacts::cuts(NodeId id) const {
  std::optional<std::vector<Cut>>& cuts = nodes_[id].cuts;
  if (!cuts) cuts = cuts_of(graph_, id);
  return *cuts;
}

}  // namespace gradfuse::detail::cpu
