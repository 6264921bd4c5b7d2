#include <algorithm>
#include <map>

#include "ir/passes.h"
#include "ir/updates.h"

namespace gradfuse::detail {
namespace {

/// Drops the inputs that no body reads, so that nothing has to compute or copy them.
void drop_unused_inputs(Control& control, NodeIds& operands) {
  std::vector<bool> used(operands.size());
  used[0] = control.is_branch();
  for (const Graph& body : control.bodies) {
    const std::vector<bool> needed = live_nodes(body);
    for (size_t i = 0; i < used.size(); ++i) {
      used[i] = used[i] || needed[body.inputs()[i]] ||
                (i >= control.constants && i < control.constants + control.carries);
    }
  }
  for (Graph& body : control.bodies) {
    size_t input = 0;
    body = rewrite_nodes(body, [&](Graph& result, NodeId id, const auto& renamed) {
      return body[id].prim != Prim::Input || used[input++] ? result.add_copy(body[id], renamed) : 0;
    });
  }
  for (size_t i = used.size(); i-- > 0;) {
    if (used[i]) continue;
    operands.erase_at(i);
    if (i < control.constants) --control.constants;
  }
}

/// Adds a loop or a branch to `graph` with its bodies optimised. `outputs` lists the positions of
/// the results to keep, carries first.
NodeId add_optimized(Graph& graph, const Node& call, NodeIds operands,
                     const std::vector<size_t>& outputs, Decompose decompose) {
  Control control = control_of(call.as<attr::Call>());
  for (Graph& body : control.bodies) {
    std::vector<NodeId> kept;
    for (const size_t output : outputs) kept.push_back(body.outputs[output]);
    body.outputs = std::move(kept);
    body = optimize(call.origin.repeated ? as_repetition(body) : body, decompose);
  }
  if (control.is_loop()) hoist_invariant_work(control, operands, graph);
  if (!operands.empty()) drop_unused_inputs(control, operands);
  return add_control(graph, std::move(control), operands, call.origin);
}

Graph with_optimized_bodies(Graph flat, Decompose decompose) {
  std::map<NodeId, std::vector<size_t>> outputs;
  for (NodeId id = 0; id < flat.size(); ++id) {
    const Node& node = flat[id];
    if (node.prim == Prim::Call && node.callee()->control() && !node.callee()->is_closed()) {
      outputs.try_emplace(id);
      for (size_t carry = 0; carry < node.callee()->control()->carries; ++carry)
        outputs[id].push_back(carry);
    } else if (node.prim == Prim::Result && outputs.contains(node.operands[0]) &&
               std::ranges::count(outputs[node.operands[0]], node.as<attr::Result>().position) ==
                   0) {
      outputs[node.operands[0]].push_back(node.as<attr::Result>().position);
    }
  }
  if (outputs.empty()) return flat;

  return simplify(rewrite_nodes(flat, [&](Graph& result, NodeId id, const auto& renamed) {
    const Node& node = flat[id];
    if (!outputs.contains(node.prim == Prim::Result ? node.operands[0] : id))
      return result.add_copy(node, renamed);
    NodeIds operands = node.operands;
    for (NodeId& operand : operands) operand = renamed[operand];
    if (node.prim == Prim::Call)
      return add_optimized(result, node, operands, outputs[id], decompose);
    const std::vector<size_t>& kept = outputs[node.operands[0]];
    return result.add(
        Prim::Result, operands,
        attr::Result{static_cast<size_t>(std::ranges::find(kept, node.as<attr::Result>().position) -
                                         kept.begin())});
  }));
}

}  // namespace

NodeId add_control(Graph& graph, Control control, const NodeIds& operands, const Origin& origin) {
  const auto callee = std::make_shared<const Subgraph>(std::move(control));
  return graph.add(Prim::Call, operands, attr::Call{callee, callee->graph().symbols}, origin);
}

Graph optimize(const Graph& graph, Decompose decompose) {
  Graph flat = merge_loops(simplify(flatten_calls(graph, Keep::LoopsAndBranches, decompose)));
  flat = with_optimized_bodies(std::move(flat), decompose);
  return order_updates(add_sparse_terms_in_place(std::move(flat), decompose));
}

}  // namespace gradfuse::detail
