// How two captures of one function differ, for GRADFUSE_VERIFY.

#include "compiler/specialization.h"
#include "core/cell.h"
#include "core/number.h"
#include "ir/passes.h"
#include "runtime/draws.h"

namespace gradfuse::detail {
namespace {

using Difference = std::optional<std::string>;

/// The operation that a node is a part of, or else the first one that uses it.
std::string place_of(const Graph& graph, NodeId id) {
  for (NodeId user = id; user < graph.size(); ++user) {
    const Node& node = graph[user];
    if (!node.origin.operation || (user != id && std::ranges::count(node.operands, id) == 0))
      continue;
    return fmt::format(
        " in {}{}", node.origin.operation,
        node.origin.where.line == 0 ? "" : " at " + spell_location(node.origin.where));
  }
  return "";
}

Difference between_graphs(const Graph& now, const Graph& before) {
  for (NodeId id = 0; id < std::min(now.size(), before.size()); ++id) {
    const Attributes &a = now[id].attributes(), &b = before[id].attributes();
    const auto spell = [&](const Graph& graph) {
      return fmt::format("{} of {}", graph[id], graph[id].type());
    };
    if (spell(now) != spell(before) || bits_of(a.value) != bits_of(b.value))
      return fmt::format("it has {}{}, and had {}", spell(now), place_of(now, id), spell(before));
    if (!a.callee || !a.callee->control()) continue;
    const Control first = control_of(a), second = control_of(b);
    if (first.reverse != second.reverse || first.bodies.size() != second.bodies.size())
      return fmt::format("a {} has other options", a.callee->name());
    for (size_t i = 0; i < first.bodies.size(); ++i) {
      if (Difference inner = between_graphs(first.bodies[i], second.bodies[i])) return inner;
    }
  }
  if (now.size() != before.size())
    return fmt::format("it has {} nodes, and had {}", now.size(), before.size());
  return now.outputs == before.outputs ? Difference() : "it returns other values";
}

Difference between_feeds(const Feeds& now, const Feeds& before, const Graph& graph) {
  if (now.outside.size() != before.outside.size() ||
      now.variables.size() != before.variables.size() || now.draws.size() != before.draws.size())
    return "it closes over other tensors, variables or generators";
  for (size_t i = 0; i < now.outside.size(); ++i) {
    const auto& [input, value] = now.outside[i];
    if (!have_same_bits(value, before.outside[i].value))
      return fmt::format("a {} that it closes over{} has other values", type_of(value),
                         place_of(graph, graph.inputs()[input]));
  }
  for (size_t i = 0; i < now.variables.size(); ++i) {
    const auto id = [](const Feeds::VariableUse& use) {
      return use.closed_over ? use.closed_over->id() : 0;
    };
    const Feeds::VariableUse& use = now.variables[i];
    if (id(use) != id(before.variables[i]))
      return "it uses another variable" +
             (use.input ? place_of(graph, graph.inputs()[*use.input]) : "");
  }
  for (size_t i = 0; i < now.draws.size(); ++i) {
    if (id_of(now.draws[i].generator) != id_of(before.draws[i].generator))
      return "it draws from another generator";
  }
  return std::nullopt;
}

}  // namespace

Difference Specialization::difference_from(const Specialization& earlier,
                                           const Shape& sizes) const {
  const auto sized = [&](const Specialization& capture) {
    return with_sizes(flatten_calls(capture.region_->graph()),
                      {capture.signature_.symbols(), sizes});
  };
  const Graph graph = sized(*this);
  if (Difference found = between_graphs(graph, sized(earlier))) return found;
  if (Difference found = between_feeds(feeds_, earlier.feeds_, graph)) return found;
  if (structure_ != earlier.structure_ || results_ != earlier.results_)
    return "its result has another structure, or other static values";
  if (!std::ranges::equal(outside_results_, earlier.outside_results_, have_same_bits))
    return "a tensor that it closes over and returns has other values";
  return std::nullopt;
}

}  // namespace gradfuse::detail
