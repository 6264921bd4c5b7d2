#include "autodiff/call_rule.h"

#include <algorithm>

#include "autodiff/rules.h"
#include "autodiff/sweep.h"
#include "ir/passes.h"
#include "runtime/apply.h"
#include "runtime/capture.h"

namespace gradfuse::detail {
namespace {

enum Part : uint8_t { Forward, Backward };

/// Elementwise work up to this cost is repeated in the backward pass, if its operands are there.
constexpr int most_recomputed_cost = 3;

/// The nodes that depend on the `sources`.
Mask spread_activity(const Graph& graph, Mask sources) {
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (has_active_operand(graph[id], sources)) sources[id] = true;
  }
  return sources;
}

Mask active_nodes(const Graph& graph, const Mask& active_inputs) {
  Mask sources(graph.size());
  for (size_t i = 0; i < active_inputs.size(); ++i) sources[graph.inputs()[i]] = active_inputs[i];
  return spread_activity(graph, std::move(sources));
}

bool is_free(const Node& node) {
  const PrimKind kind = info(node.prim).kind;
  return kind == PrimKind::Source || kind == PrimKind::Identity || kind == PrimKind::View;
}

/// The nodes whose values the rules use, or of which those are mere views.
Mask needed_values(const Graph& graph, const Mask& active) {
  Mask reached(graph.size());
  Mask needed(graph.size());
  for (const NodeId output : graph.outputs) reached[output] = active[output];
  for (NodeId id = graph.size(); id-- > 0;) {
    const NodeIds& operands = graph[id].operands;
    for (size_t i = 0; reached[id] && i < operands.size(); ++i) {
      const Rule* rule = find_rule(graph[id].prim, i);
      if (!rule || !active[operands[i]]) continue;
      reached[operands[i]] = true;
      if (rule->needs_result()) needed[id] = true;
      for (size_t other = 0; other < operands.size(); ++other) {
        if (rule->needs_operand(other)) needed[operands[other]] = true;
      }
    }
    if (needed[id] && is_free(graph[id]) && !operands.empty()) needed[operands[0]] = true;
  }
  return needed;
}

std::vector<NodeId> values_to_save(const Graph& graph, const Mask& active) {
  const Mask needed = needed_values(graph, active);
  Mask at_hand(graph.size());
  for (const NodeId output : graph.outputs) at_hand[output] = true;
  std::vector<NodeId> saved;
  for (NodeId id = 0; id < graph.size(); ++id) {
    const PrimInfo& prim = info(graph[id].prim);
    const bool cheap = is_free(graph[id]) ||
                       (prim.kind == PrimKind::Elementwise && prim.cost <= most_recomputed_cost);
    const auto is_at_hand = [&](NodeId operand) { return at_hand[operand]; };
    if (cheap && std::ranges::all_of(graph[id].operands, is_at_hand)) at_hand[id] = true;
    if (at_hand[id] || !needed[id]) continue;
    saved.push_back(id);
    at_hand[id] = true;
  }
  return saved;
}

Derived make_forward(const Region& region, const Mask& active_inputs) {
  Graph graph = flatten_calls(region.graph());
  const Mask active = active_nodes(graph, active_inputs);
  Derived forward;
  for (const NodeId output : graph.outputs) forward.mask.push_back(active[output]);
  const std::vector<NodeId> saved = values_to_save(graph, active);
  if (saved.empty()) return forward;
  graph.outputs.insert(graph.outputs.end(), saved.begin(), saved.end());
  forward.region =
      std::make_shared<const Region>(region.name(), std::move(graph), region.backend());
  return forward;
}

/// The whole forward pass is captured again, but with its outputs given. What the rules do not use
/// is dead, and what remains is the recomputation.
Derived make_backward(const Region& region, const Mask& active_inputs, const Mask& seeded) {
  const AnonymousScope anonymous;
  const Graph graph = flatten_calls(region.graph());
  Capture capture({.name = "the gradient of " + region.name()});
  std::vector<Tensor> values(graph.size());
  for (const NodeId id : graph.inputs()) values[id] = capture.add_input(graph[id].type);
  for (const NodeId id : graph.outputs) values[id] = capture.add_input(graph[id].type);
  std::vector<Tensor> gradients(graph.size());
  for (size_t i = 0; i < seeded.size(); ++i) {
    const NodeId id = graph.outputs[i];
    if (seeded[i]) accumulate(gradients[id], capture.add_input(graph[id].type));
  }

  values = replay(graph, std::move(values));
  const Mask active = active_nodes(graph, active_inputs);
  for (NodeId id = graph.size(); id-- > 0;) {
    if (gradients[id].defined()) pull_back_node(graph, id, values, active, gradients);
  }

  Derived backward;
  Tensors results;
  for (const NodeId id : graph.inputs()) {
    backward.mask.push_back(active[id] && gradients[id].defined());
    if (backward.mask.back()) results.push_back(gradients[id]);
  }
  backward.region = capture.finish_closed(results, graph.symbols, region.backend());
  return backward;
}

}  // namespace

std::shared_ptr<const Derived> forward_part(const Region& region, const Mask& active) {
  Key key{Forward};
  append_list(key, active);
  return region.derive(key, [&] { return make_forward(region, active); });
}

std::shared_ptr<const Derived> backward_part(const Region& region, const Mask& active,
                                             const Mask& seeded) {
  Key key{Backward};
  append_list(key, active);
  append_list(key, seeded);
  return region.derive(key, [&] { return make_backward(region, active, seeded); });
}

bool feeds_another_output(const Region& region, size_t output, const Mask& seeded) {
  if (std::ranges::count(seeded, true) == (seeded[output] ? 1 : 0)) return false;
  const Graph graph = flatten_calls(region.graph());
  Mask source(graph.size());
  source[graph.outputs[output]] = true;
  const Mask fed = spread_activity(graph, std::move(source));
  for (size_t other = 0; other < seeded.size(); ++other) {
    if (other != output && seeded[other] && fed[graph.outputs[other]]) return true;
  }
  return false;
}

}  // namespace gradfuse::detail
