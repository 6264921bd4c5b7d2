#include <unordered_map>

#include "ir/passes.h"

namespace gradfuse::detail {
namespace {

/// How a graph is copied into its caller.
struct Splice {
  Keep keep;
  Decompose decompose;
  Substitution sizes = {};
  /// The call's origin, which is given to copied nodes that have none of their own.
  Origin caller = {};
  /// Set inside a named composite. Every copied node then takes the call's origin, so that messages
  /// name the composite and not its parts.
  bool is_in_composite = false;
};

bool stays_a_call(const attr::Call& call, const Splice& how) {
  const Subgraph& callee = *call.callee;
  const Keep keep = how.keep;
  if (callee.composite() && how.decompose.has_kernel &&
      how.decompose.has_kernel({call.callee, how.sizes(call.sizes)}))
    return true;
  if (callee.composite())
    return keep == Keep::Controls || (keep == Keep::RealComposites && callee.is_real());
  const Control* control = callee.control();
  return control ? keep == Keep::Controls || !control->is_wrapper() : callee.is_never_inlined();
}

std::vector<NodeId> splice(Graph& result, const Graph& graph, std::span<const NodeId> arguments,
                           const Splice& how);

std::vector<NodeId> inline_call(Graph& result, const Node& node, std::span<const NodeId> renamed,
                                const Splice& outer) {
  NodeIds operands = node.operands;
  for (NodeId& operand : operands) operand = renamed[operand];
  const attr::Call call{node.as<attr::Call>().callee, outer.sizes(node.as<attr::Call>().sizes)};
  const Subgraph& callee = *call.callee;
  Splice inner{
      outer.keep, outer.decompose, {}, node.origin, outer.is_in_composite || callee.composite()};
  if (callee.composite() && outer.decompose.to_graph) {
    if (const std::optional<Graph> own = outer.decompose.to_graph(call)) {
      inner.decompose = {};
      return splice(result, *own, operands, inner);
    }
  }
  inner.sizes = {callee.graph().symbols, call.sizes};
  return splice(result, callee.control() ? callee.control()->bodies[0] : callee.graph(), operands,
                inner);
}

/// Copies `graph` into `result` and returns its outputs there. This recurses once for each level
/// of nested calls, never along a chain of nodes.
std::vector<NodeId> splice(Graph& result, const Graph& graph, std::span<const NodeId> arguments,
                           const Splice& how) {
  std::vector<NodeId> renamed(graph.size());
  std::unordered_map<NodeId, std::vector<NodeId>> results;
  size_t next_argument = 0;
  for (NodeId id = 0; id < graph.size(); ++id) {
    Node node = graph[id];
    const bool repeated = node.origin.repeated || how.caller.repeated;
    if (!node.origin.operation || how.is_in_composite) node.origin = how.caller;
    node.origin.repeated = repeated;
    if (node.prim == Prim::Input) {
      renamed[id] = arguments[next_argument++];
    } else if (node.prim == Prim::Result) {
      renamed[id] = results[node.operands[0]][node.as<attr::Result>().position];
    } else if (node.callee() && !stays_a_call(node.as<attr::Call>(), how)) {
      results[id] = inline_call(result, node, renamed, how);
    } else {
      renamed[id] = result.add_copy(node, renamed, how.sizes);
      if (has_several_results(node.prim)) results[id] = result.add_results(renamed[id]);
    }
  }
  std::vector<NodeId> outputs = graph.outputs;
  for (NodeId& output : outputs) output = renamed[output];
  return outputs;
}

}  // namespace

Graph flatten_calls(const Graph& graph, Keep keep, Decompose decompose) {
  Graph result;
  result.symbols = graph.symbols;
  for (const NodeId input : graph.inputs()) result.add_input(graph[input].type());
  const std::vector<NodeId> inputs = result.inputs();
  result.outputs = splice(result, graph, inputs, {keep, decompose});
  return result;
}

}  // namespace gradfuse::detail
