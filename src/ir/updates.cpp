#include "ir/updates.h"

#include <algorithm>
#include <map>

#include "core/number.h"
#include "ir/ordering.h"
#include "ir/passes.h"

namespace gradfuse::detail {
namespace {

/// The largest element that an `int64` node can have, if it is known to have no negative one.
/// `steps` is how many nodes may still be looked at.
std::optional<Dim> largest_index(const Graph& graph, NodeId id, int& steps) {
  const Node& node = graph[id];
  const PrimKind kind = info(node.prim).kind;
  if (--steps < 0) return std::nullopt;
  if (kind == PrimKind::View || kind == PrimKind::Identity || node.prim == Prim::Gather)
    return largest_index(graph, node.operands[0], steps);
  if (node.prim == Prim::CheckIndex) return node.as<attr::Check>().bound - 1;
  if (node.prim == Prim::Iota || node.prim == Prim::ArgSort) return node.type().shape.back() - 1;
  if (node.prim == Prim::Constant || node.prim == Prim::Size) {
    const Dim value = node.prim == Prim::Size
                          ? node.as<attr::Size>().size
                          : Dim(bits_of(convert(node.as<attr::Constant>().value, int64)));
    return is_never_negative(value) ? std::optional(value) : std::nullopt;
  }
  if (node.prim != Prim::Add && node.prim != Prim::Mul) return std::nullopt;
  const std::optional<Dim> a = largest_index(graph, node.operands[0], steps);
  const std::optional<Dim> b = largest_index(graph, node.operands[1], steps);
  if (!a || !b || (double(hint(*a)) + 2) * (double(hint(*b)) + 2) > 0x1p62) return std::nullopt;
  return node.prim == Prim::Add ? *a + *b : *a * *b;
}

/// Finds the operands that a graph's nodes update. It looks into each call only once.
class UpdateFinder {
 public:
  explicit UpdateFinder(const Graph& graph) : graph_(graph) {}

  /// The node whose value `id` is an update of, in one step.
  std::optional<NodeId> base_of(NodeId id) {
    const Node& node = graph_[id];
    if (is_update(node.prim)) return node.operands[0];
    const Node* call = node.prim == Prim::Result ? &graph_[node.operands[0]] : nullptr;
    if (!call || !call->callee() || call->callee()->is_closed() || !call->callee()->control())
      return std::nullopt;
    const auto [entry, is_new] = calls_.try_emplace(node.operands[0]);
    if (is_new) entry->second = updated_inputs(*call->callee()->control());
    const std::optional<size_t> input = entry->second[node.as<attr::Result>().position];
    return input ? std::optional(call->operands[*input]) : std::nullopt;
  }

  /// The position of the input that `id` comes from, by reshapes and at least one update.
  std::optional<size_t> input_of(NodeId id) {
    bool is_updated = false;
    while (graph_[id].prim != Prim::Input) {
      const std::optional<NodeId> base = base_of(id);
      if (!base && graph_[id].prim != Prim::Reshape) return std::nullopt;
      is_updated = is_updated || base;
      id = base ? *base : graph_[id].operands[0];
    }
    if (!is_updated || is(graph_[id].type().numel(), 0)) return std::nullopt;
    return std::ranges::lower_bound(graph_.inputs(), id) - graph_.inputs().begin();
  }

 private:
  const Graph& graph_;
  std::map<NodeId, UpdatedInputs> calls_;
};

/// For each node, the one that it is a view of, or else itself.
std::vector<NodeId> view_roots(const Graph& graph) {
  std::vector<NodeId> roots;
  for (NodeId id = 0; id < graph.size(); ++id)
    roots.push_back(info(graph[id].prim).kind == PrimKind::View ? roots[graph[id].operands[0]]
                                                                : id);
  return roots;
}

/// Gives the indices of updates a check of their own, which can then run before any of them.
Graph with_separate_checks(const Graph& graph) {
  return rewrite_nodes(graph, [&](Graph& result, NodeId id, const auto& renamed) {
    const Node& node = graph[id];
    if (!is_update(node.prim) || graph[node.operands[0]].prim == Prim::Constant)
      return result.add_copy(node, renamed);
    NodeIds operands = node.operands;
    for (NodeId& operand : operands) operand = renamed[operand];
    const Dim& bound = node.type().shape[node.attributes().axis()];
    if (!is_safe_index(graph, node.operands[1], bound)) {
      operands[1] = result.add(Prim::CheckIndex, {operands[1]},
                               attr::Check{CheckRole::Index, bound}, node.origin);
    }
    return result.add(node.prim, operands, node.attributes(), node.origin);
  });
}

/// For each value that is updated, the last node to do so.
std::map<NodeId, NodeId> last_updates(const Graph& graph, std::span<const NodeId> roots) {
  UpdateFinder finder(graph);
  std::map<NodeId, NodeId> last;
  for (NodeId id = 0; id < graph.size(); ++id) {
    const std::optional<NodeId> base = finder.base_of(id);
    if (base && graph[roots[*base]].prim != Prim::Constant)
      last[roots[*base]] = graph[id].prim == Prim::Result ? graph[id].operands[0] : id;
  }
  return last;
}

}  // namespace

bool is_safe_index(const Graph& graph, NodeId index, const Dim& bound) {
  int steps = 64;
  const std::optional<Dim> largest = largest_index(graph, index, steps);
  return (largest && is_never_negative(bound - 1 - *largest)) ||
         is_clamped_index(graph, index, bound);
}

bool is_clamped_index(const Graph& graph, NodeId index, const Dim& bound) {
  const auto limit_of = [&](NodeId id, Prim prim) -> std::optional<Dim> {
    int steps = 1;
    if (graph[id].prim != prim || graph[graph[id].operands[1]].prim != Prim::Constant)
      return std::nullopt;
    return largest_index(graph, graph[id].operands[1], steps);
  };
  const std::optional<Dim> most = limit_of(index, Prim::Minimum);
  return most && is_never_negative(bound - 1 - *most) &&
         limit_of(graph[index].operands[0], Prim::Maximum);
}

UpdatedInputs updated_inputs(const Control& control) {
  UpdatedInputs found(control.bodies[0].outputs.size());
  for (const Graph& body : control.bodies) {
    UpdateFinder finder(body);
    // The runner of a `while` reads its flag between iterations, so that is never in place.
    const size_t first = control.kind == Control::Kind::While ? 1 : 0;
    for (size_t i = first; i < (control.is_loop() ? control.carries : found.size()); ++i) {
      const std::optional<size_t> input =
          found[i] ? std::nullopt : finder.input_of(body.outputs[i]);
      if (input && (control.is_loop() ? *input == control.constants + i
                                      : *input > 0 && std::ranges::count(found, input) == 0))
        found[i] = input;
    }
  }
  return found;
}

Graph order_updates(Graph graph) {
  std::map<NodeId, NodeId> updates = last_updates(graph, view_roots(graph));
  if (updates.empty()) return graph;
  if (updates.size() > 1) graph = with_separate_checks(graph);
  const std::vector<NodeId> roots = view_roots(graph);
  updates = last_updates(graph, roots);
  std::vector<Prerequisites> steps = prerequisites_of(graph);
  for (NodeId id = 0; id < graph.size(); ++id) {
    for (const NodeId operand : graph[id].operands) {
      const auto update = updates.find(roots[operand]);
      if (update == updates.end()) continue;
      if (update->second != id || graph[roots[operand]].prim == Prim::Input)
        steps[update->second].preferred.push_back(id);
    }
  }
  return rewrite_in_order(graph, in_dependency_order(steps),
                          [&](Graph& result, NodeId id, const auto& renamed) {
                            return result.add_copy(graph[id], renamed);
                          });
}

}  // namespace gradfuse::detail
