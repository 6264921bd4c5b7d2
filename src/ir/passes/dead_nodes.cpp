#include "ir/passes.h"
#include "ir/updates.h"

// The plain function raises for a bad index even if it never uses what it fetched, so a compiled
// one has to as well. Of `x[i]` with no use, this pass leaves only the check of `i`.
namespace gradfuse::detail {
namespace {

bool takes_indices(Prim prim) { return info(prim).can_fail == CanFail::OnBadIndex; }

const Dim& bound_of_indices(const Graph& graph, const Node& node) {
  return graph[node.operands[0]].type().shape[node.attributes().axis()];
}

}  // namespace

bool can_raise(const Node& node) {
  switch (info(node.prim).can_fail) {
    case CanFail::Never: break;
    case CanFail::Always:
    case CanFail::OnBadIndex: return true;
    case CanFail::IfAsked: return node.as<attr::Solve>().raises;
    case CanFail::IfCalleeCan: return node.callee()->has_checks_to_keep();
  }
  return false;
}

bool is_check_to_keep(const Node& node) {
  return !node.origin.backward && !node.origin.repeated && can_raise(node);
}

std::vector<bool> live_nodes(const Graph& graph) {
  std::vector<NodeId> roots = graph.outputs;
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (is_check_to_keep(graph[id])) roots.push_back(id);
  }
  return ancestors(graph, roots);
}

Graph remove_dead_nodes(const Graph& graph) {
  enum class Need : uint8_t { Nothing, CheckOfIndices, Whole };
  std::vector<Need> needs(graph.size());
  for (const NodeId id : graph.outputs) needs[id] = Need::Whole;
  for (NodeId id = graph.size(); id-- > 0;) {
    const Node& node = graph[id];
    if (needs[id] == Need::Whole || node.prim == Prim::Input ||
        (is_check_to_keep(node) && !takes_indices(node.prim))) {
      needs[id] = Need::Whole;
      for (const NodeId operand : node.operands) needs[operand] = Need::Whole;
    } else if (is_check_to_keep(node) &&
               !is_safe_index(graph, node.operands[1], bound_of_indices(graph, node))) {
      needs[id] = Need::CheckOfIndices;
      needs[node.operands[1]] = Need::Whole;
    }
  }
  return rewrite_nodes(graph, [&](Graph& result, NodeId id, const auto& renamed) -> NodeId {
    const Node& node = graph[id];
    if (needs[id] != Need::CheckOfIndices)
      return needs[id] == Need::Whole ? result.add_copy(node, renamed) : 0;
    return result.add(Prim::CheckIndex, {renamed[node.operands[1]]},
                      attr::Check{CheckRole::Index, bound_of_indices(graph, node)}, node.origin);
  });
}

Graph as_repetition(const Graph& graph) {
  const Graph marked = rewrite_nodes(graph, [&](Graph& result, NodeId id, const auto& renamed) {
    Node node = graph[id];
    node.origin.repeated = true;
    return result.add_copy(node, renamed);
  });
  // Flattening comes last because it puts back the unused results of calls, which rules expect.
  return flatten_calls(remove_dead_nodes(marked));
}

Control as_repetition(Control control) {
  control.transform_bodies([](const Graph& body) { return as_repetition(body); });
  return control;
}

}  // namespace gradfuse::detail
