#include <unordered_map>

#include "ir/passes.h"

namespace gradfuse::detail {
namespace {

/// Copies `graph` into `result` and returns its outputs there. This recurses once for each level
/// of nested calls, never along a chain of nodes.
std::vector<NodeId> splice(Graph& result, const Graph& graph, std::span<const NodeId> arguments,
                           const Substitution& sizes, const Origin& caller, Keep keep) {
  std::vector<NodeId> renamed(graph.size());
  std::unordered_map<NodeId, std::vector<NodeId>> results_of_call;
  size_t next_argument = 0;
  for (NodeId id = 0; id < graph.size(); ++id) {
    Node node = graph[id];
    const bool repeated = node.origin.repeated || caller.repeated;
    if (!node.origin.operation) node.origin = caller;
    node.origin.repeated = repeated;
    if (node.prim == Prim::Input) {
      renamed[id] = arguments[next_argument++];
    } else if (node.prim == Prim::Call) {
      const Subgraph& callee = *node.attributes().callee;
      const Control* control = callee.control();
      if (control ? keep == Keep::Controls || !control->is_wrapper() : callee.stands_apart()) {
        const NodeId call = result.add_copy(node, renamed, sizes);
        for (size_t i = 0; i < callee.graph().outputs.size(); ++i)
          results_of_call[id].push_back(result.add(Prim::Result, {call}, {.axes = i}));
        continue;
      }
      for (NodeId& operand : node.operands) operand = renamed[operand];
      const Substitution inner(callee.graph().symbols, sizes(node.attributes().sizes));
      results_of_call[id] = splice(result, control ? control->bodies[0] : callee.graph(),
                                   node.operands, inner, node.origin, keep);
    } else if (node.prim == Prim::Result) {
      renamed[id] = results_of_call[node.operands[0]][node.attributes().axis()];
    } else {
      renamed[id] = result.add_copy(node, renamed, sizes);
    }
  }
  std::vector<NodeId> outputs = graph.outputs;
  for (NodeId& output : outputs) output = renamed[output];
  return outputs;
}

}  // namespace

Graph flatten_calls(const Graph& graph, Keep keep) {
  Graph result;
  result.symbols = graph.symbols;
  for (const NodeId input : graph.inputs()) result.add_input(graph[input].type());
  const std::vector<NodeId> inputs = result.inputs();
  result.outputs = splice(result, graph, inputs, {}, {}, keep);
  return result;
}

}  // namespace gradfuse::detail
