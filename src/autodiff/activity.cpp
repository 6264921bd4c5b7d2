#include "autodiff/activity.h"

#include <unordered_map>

#include "autodiff/rules/rules.h"
#include "runtime/dispatch/region.h"

namespace gradfuse::detail {
namespace {

/// Whether a control is differentiated through its bodies, unlike an opaque call or a custom rule.
bool is_transparent(const Control* control) {
  return control && !control->host && control->kind < Control::Kind::CustomJvp;
}

/// The callee's graph if that really computes its results, as a nested region's does. Null if the
/// graph only declares types.
const Graph* plain_graph(const Subgraph& callee) {
  return !callee.control() && dynamic_cast<const Region*>(&callee) ? &callee.graph() : nullptr;
}

bool passes_gradient(const Node& node, size_t operand) {
  return is_inexact(node.type().dtype) &&
         (node.prim == Prim::Call || node.prim == Prim::Result || find_rule(node.prim, operand));
}

Mask on_inputs(const Graph& graph, const Mask& inputs) {
  Mask nodes(graph.size());
  for (size_t i = 0; i < inputs.size(); ++i) nodes[graph.inputs()[i]] = inputs[i];
  return nodes;
}

/// Adds the inputs of `body` that its `seeded` outputs reach.
void add_reached(const Graph& body, const Mask& seeded, Mask& inputs) {
  Mask reached(body.size());
  for (size_t i = 0; i < seeded.size(); ++i)
    reached[body.outputs[i]] = reached[body.outputs[i]] || seeded[i];
  std::unordered_map<NodeId, Mask> seeded_results;
  for (NodeId id = body.size(); id-- > 0;) {
    const Node& node = body[id];
    if (!reached[id]) continue;
    Mask operands(node.operands.size(), true);
    if (node.prim == Prim::Result) {
      Mask& results = seeded_results[node.operands[0]];
      results.resize(body[node.operands[0]].result_count());
      results[node.as<attr::Result>().position] = true;
    } else if (node.prim == Prim::Call) {
      const Subgraph& callee = *node.callee();
      if (callee.control()) operands = reached_inputs(*callee.control(), seeded_results[id]);
      if (const Graph* plain = plain_graph(callee)) {
        operands.assign(operands.size(), false);
        add_reached(*plain, seeded_results[id], operands);
      }
    }
    for (size_t i = 0; i < operands.size(); ++i) {
      if (operands[i] && passes_gradient(node, i)) reached[node.operands[i]] = true;
    }
  }
  for (size_t i = 0; i < inputs.size(); ++i) inputs[i] = inputs[i] || reached[body.inputs()[i]];
}

}  // namespace

bool has_active_operand(const Node& node, const Mask& active) {
  for (size_t i = 0; i < node.operands.size(); ++i) {
    if (active[node.operands[i]] && passes_gradient(node, i)) return true;
  }
  return false;
}

Mask spread_activity(const Graph& graph, Mask sources) {
  std::unordered_map<NodeId, Mask> active_results;
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    if (!has_active_operand(node, sources)) continue;
    if (node.prim == Prim::Result) {
      const auto known = active_results.find(node.operands[0]);
      if (known != active_results.end() && !known->second[node.as<attr::Result>().position])
        continue;
    }
    sources[id] = true;
    if (node.prim != Prim::Call) continue;
    const Subgraph& callee = *node.callee();
    Mask operands;
    for (const NodeId operand : node.operands) operands.push_back(sources[operand]);
    if (is_transparent(callee.control())) {
      active_results[id] = active_outputs(*callee.control(), operands);
    } else if (const Graph* plain = plain_graph(callee)) {
      const Mask inside = active_nodes(*plain, operands);
      for (const NodeId output : plain->outputs) active_results[id].push_back(inside[output]);
    }
  }
  return sources;
}

Mask active_nodes(const Graph& graph, const Mask& active_inputs) {
  return spread_activity(graph, on_inputs(graph, active_inputs));
}

Mask active_outputs(const Control& control, const Mask& active_inputs) {
  Mask outputs(control.bodies[0].outputs.size());
  for (Mask inputs = active_inputs, before; std::exchange(before, inputs) != inputs;) {
    for (const Graph& body : control.bodies) {
      const Mask active = active_nodes(body, inputs);
      for (size_t i = 0; i < outputs.size(); ++i)
        outputs[i] = outputs[i] || active[body.outputs[i]];
    }
    for (size_t i = 0; i < control.carries; ++i)
      inputs[control.constants + i] = outputs[i] = outputs[i] || inputs[control.constants + i];
  }
  return outputs;
}

Mask reached_inputs(const Control& control, Mask seeded) {
  Mask inputs(control.bodies[0].inputs().size(), !is_transparent(&control));
  for (Mask before; is_transparent(&control) && std::exchange(before, seeded) != seeded;) {
    for (const Graph& body : control.bodies) add_reached(body, seeded, inputs);
    for (size_t i = 0; i < control.carries; ++i)
      inputs[control.constants + i] = seeded[i] = seeded[i] || inputs[control.constants + i];
  }
  return inputs;
}

Mask dependent_nodes(const Graph& graph, const Mask& inputs) {
  Mask reached = on_inputs(graph, inputs);
  for (NodeId id = 0; id < graph.size(); ++id) {
    for (const NodeId operand : graph[id].operands) reached[id] = reached[id] || reached[operand];
  }
  return reached;
}

Mask over_all_steps(const Control& loop, Mask inputs, Mask (*spread)(const Graph&, const Mask&)) {
  const Graph& body = loop.bodies[0];
  for (Mask before; std::exchange(before, inputs) != inputs;) {
    const Mask reached = spread(body, inputs);
    for (size_t i = 0; i < loop.carries; ++i) {
      if (reached[body.outputs[i]]) inputs[loop.constants + i] = true;
    }
  }
  return inputs;
}

}  // namespace gradfuse::detail
