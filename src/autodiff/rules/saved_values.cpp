#include "autodiff/rules/saved_values.h"

#include <algorithm>

#include "autodiff/rules/call_rule.h"
#include "autodiff/rules/rules.h"
#include "ir/passes.h"
#include "runtime/dispatch/region.h"

namespace gradfuse::detail {
namespace {

/// Elementwise work up to this cost is repeated in the backward pass instead of being saved, if its
/// operands are available there. By the costs in `primitives.inc`, that covers sums, products,
/// comparisons and `maximum`, but no division or math function.
constexpr int most_recomputed_cost = 3;
/// A concatenation of at least this many elements is repeated too. A smaller one is less work to
/// save.
constexpr int64_t least_recomputed_concatenation = 256;

bool is_free(const Node& node) {
  const PrimKind kind = info(node.prim).kind;
  return kind == PrimKind::Source || kind == PrimKind::Identity || kind == PrimKind::View;
}

bool is_cheap(const Node& node) {
  if (node.prim == Prim::Concat) return hint(node.type().numel()) >= least_recomputed_concatenation;
  const PrimInfo& prim = info(node.prim);
  return is_free(node) || (prim.kind == PrimKind::Elementwise && prim.cost <= most_recomputed_cost);
}

/// The nodes whose values the backward rules read. If such a node is only a view, its source counts
/// too.
Mask needed_values(const Graph& graph, const Mask& active) {
  Mask reached(graph.size());
  Mask needed(graph.size());
  for (const NodeId output : graph.outputs) reached[output] = active[output];
  for (NodeId id = graph.size(); id-- > 0;) {
    const NodeIds& operands = graph[id].operands;
    if (graph[id].prim == Prim::Result) {
      reached[operands[0]] = reached[operands[0]] || reached[id];
    } else if (has_several_results(graph[id].prim) && reached[id]) {
      const Control* control = graph[id].callee() ? graph[id].callee()->control() : nullptr;
      for (const NodeId operand : operands) {
        needed[operand] = true;
        reached[operand] = active[operand];
      }
      for (NodeId i = 0; i < graph[id].result_count(); ++i)
        needed[id + 1 + i] = needed[id + 1 + i] || !control || control->is_sliced_output(i);
      continue;
    }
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

/// The same call with further results, if its backward pass needs any.
std::optional<attr::Call> saving_call(const attr::Call& call, const Mask& active) {
  const Control* control = call.callee->control();
  if (!control) {
    const RegionPointer forward = forward_part(*region_of(call), active)->region;
    return forward ? std::optional(attr::Call{forward, call.sizes}) : std::nullopt;
  }
  if (control->kind != Control::Kind::Scan) return std::nullopt;
  std::optional<Control> scan = with_stacked_values(control_of(call), active);
  return scan ? std::optional(call_of(std::move(*scan))) : std::nullopt;
}

}  // namespace

std::vector<NodeId> values_to_save(const Graph& graph, const Mask& active, Mask at_hand) {
  const Mask needed = needed_values(graph, active);
  std::vector<NodeId> saved;
  for (NodeId id = 0; id < graph.size(); ++id) {
    const auto is_at_hand = [&](NodeId operand) { return at_hand[operand]; };
    if (is_cheap(graph[id]) && graph[id].prim != Prim::Input &&
        std::ranges::all_of(graph[id].operands, is_at_hand))
      at_hand[id] = true;
    if (at_hand[id] || !needed[id]) continue;
    saved.push_back(id);
    at_hand[id] = true;
  }
  return saved;
}

std::optional<Control> with_stacked_values(Control scan, const Mask& active_inputs) {
  const Mask inputs = over_all_steps(scan, active_inputs, active_nodes);
  Graph& body = scan.bodies[0] = with_stacked_values(scan.bodies[0], inputs);
  // A value that is the same in every iteration need not be stacked: the backward pass computes it
  // again, once.
  Mask at_hand(body.size(), true);
  for (size_t i = scan.constants; i < body.inputs().size(); ++i) at_hand[body.inputs()[i]] = false;
  for (NodeId id = 0; id < body.size(); ++id) {
    for (const NodeId operand : body[id].operands) at_hand[id] = at_hand[id] && at_hand[operand];
  }
  for (size_t i = scan.constants + scan.carries; i < body.inputs().size(); ++i)
    at_hand[body.inputs()[i]] = true;
  for (size_t i = scan.carries; i < body.outputs.size(); ++i) at_hand[body.outputs[i]] = true;

  const std::vector<NodeId> saved =
      values_to_save(body, active_nodes(body, inputs), std::move(at_hand));
  if (saved.empty()) return std::nullopt;
  body.outputs.insert(body.outputs.end(), saved.begin(), saved.end());
  return scan;
}

Graph with_stacked_values(const Graph& graph, const Mask& active_inputs) {
  const Mask active = active_nodes(graph, active_inputs);
  bool changed = false;
  Graph stacked = rewrite_nodes(graph, [&](Graph& result, NodeId id, const auto& renamed) {
    Node node = graph[id];
    if (node.prim == Prim::Call && active[id]) {
      Mask operands;
      for (const NodeId operand : node.operands) operands.push_back(active[operand]);
      if (std::optional<attr::Call> call = saving_call(node.as<attr::Call>(), operands)) {
        node.held_attributes = std::make_shared<const Attributes>(std::move(*call));
        changed = true;
      }
    }
    return result.add_copy(node, renamed);
  });
  return changed ? flatten_calls(stacked) : stacked;
}

}  // namespace gradfuse::detail
