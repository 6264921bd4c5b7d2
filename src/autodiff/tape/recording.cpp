#include "autodiff/tape/recording.h"

#include <algorithm>

#include "autodiff/activity.h"
#include "autodiff/tape/foreign_operation.h"
#include "core/cell.h"
#include "core/tree.h"
#include "runtime/dispatch/values.h"

namespace gradfuse::detail {
namespace {

using Leaves = std::span<const tree::Leaf>;

std::vector<NodeId> output_nodes(const Recording& recording, Leaves outputs) {
  std::vector<NodeId> nodes;
  for (const tree::Leaf& output : outputs) {
    const std::optional<NodeId> node = recording.node_of(output.value());
    if (!node)
      fail<AutodiffError>("the tape has not recorded output {} ({})", nodes.size(),
                          type_of_leaf(output));
    nodes.push_back(*node);
  }
  return nodes;
}

/// A copy of the node that can run. Raises if running it would repeat an effect.
Node runnable(Node node) {
  if (node.prim != Prim::Call) return node;
  const Subgraph& callee = *node.callee();
  if (callee.host_calls() == HostCalls::WithEffects)
    fail<AutodiffError>(
        "{} would have to run again, and with it a function that is marked with disable",
        callee.name());
  if (const auto* foreign = dynamic_cast<const ForeignOperation*>(&callee))
    node.held_attributes = std::make_shared<const Attributes>(foreign->as_plain_call());
  return node;
}

/// The nodes between `roots` and those that have a value in `given`, which become the inputs.
Excerpt cut(const Recording& recording, const std::vector<NodeId>& roots,
            const std::vector<Tensor>& given) {
  const Graph& graph = recording.graph;
  Mask needed(graph.size());
  for (const NodeId root : roots) needed[root] = true;
  for (NodeId id = graph.size(); id-- > 0;) {
    if (!needed[id] || given[id].defined()) continue;
    for (const NodeId operand : graph[id].operands) needed[operand] = true;
  }

  Excerpt excerpt;
  std::vector<NodeId> renamed(graph.size());
  for (const bool followed : {true, false}) {
    for (NodeId id = 0; id < graph.size(); ++id) {
      if (!needed[id] || !given[id].defined() || recording.followed[id] != followed) continue;
      if (const auto link = recording.links.find(id);
          link != recording.links.end() && link->second.severed)
        fail<AutodiffError>(
            "an output depends on a gradient whose backward pass was not recorded. Compute that "
            "with create_graph");
      renamed[id] = excerpt.graph.add_input(graph[id].type());
      excerpt.inputs.push_back(given[id]);
    }
  }
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (needed[id] && !given[id].defined())
      renamed[id] = excerpt.graph.add_copy(runnable(graph[id]), renamed);
  }
  for (const NodeId root : roots) excerpt.graph.outputs.push_back(renamed[root]);
  excerpt.graph.symbols = used_symbols(excerpt.graph);
  return excerpt;
}

}  // namespace

Recording::Listed::Listed(OpTrace&& trace, NodeId end) : rest(std::move(trace)), end(end) {
  for (Tensor& input : rest.inputs) inputs.push_back(std::move(input));
  for (Tensor& output : rest.outputs) outputs.push_back(std::move(output));
  // NOLINTBEGIN(bugprone-use-after-move)
  trace.inputs.swap(rest.inputs);
  trace.outputs.swap(rest.outputs);
  // NOLINTEND(bugprone-use-after-move)
}

OpTrace Recording::Listed::trace() const {
  OpTrace whole = rest;
  whole.inputs.assign(inputs.begin(), inputs.end());
  whole.outputs.assign(outputs.begin(), outputs.end());
  return whole;
}

NodeIds Recording::followed_nodes(const tree::Leaf& leaf) const {
  if (const Variable* variable = leaf.variable(); variable && !cell_of(*variable).holder) {
    const auto found = reads.find(variable->id());
    return found == reads.end() ? NodeIds() : found->second;
  }
  const std::optional<NodeId> node = node_of(leaf.value());
  return node && followed[*node] ? NodeIds{*node} : NodeIds();
}

Excerpt excerpt_of(const Recording& recording, Leaves outputs) {
  const std::vector<NodeId> roots = output_nodes(recording, outputs);
  std::vector<Tensor> given(recording.graph.size());
  for (const NodeId id : recording.graph.inputs()) given[id] = recording.values[id];
  return cut(recording, roots, given);
}

Excerpt excerpt_of(const Recording& recording, Leaves outputs,
                   std::span<const std::pair<tree::Leaf, Tensor>> replacements) {
  const std::vector<NodeId> roots = output_nodes(recording, outputs);
  const Graph& graph = recording.graph;
  std::vector<Tensor> given(graph.size());
  for (size_t i = 0; i < replacements.size(); ++i) {
    const auto& [old, value] = replacements[i];
    const TensorType& type = type_of_leaf(old);
    const NodeIds nodes = recording.followed_nodes(old);
    if (nodes.empty())
      fail<AutodiffError>("replacement {} is for a value ({}) that the tape has not watched", i,
                          type);
    if (value.dtype() != type.dtype)
      fail<DTypeError>("replacement {} must be {}, but got {}", i, type, type_of(value));
    if (value.shape() != type.shape)
      fail<ShapeError>("replacement {} must be {}, but got {}", i, type, type_of(value));
    for (const NodeId node : nodes) given[node] = with_shape(value, graph[node].type().shape);
  }
  Mask changed(graph.size());
  for (NodeId id = 0; id < graph.size(); ++id) {
    changed[id] =
        given[id].defined() ||
        std::ranges::any_of(graph[id].operands, [&](NodeId operand) { return changed[operand]; });
    if (!changed[id]) given[id] = recording.values[id];
  }
  return cut(recording, roots, given);
}

void prune(Recording& recording, Leaves outputs) {
  const std::vector<NodeId> roots = output_nodes(recording, outputs);
  const Graph& graph = recording.graph;
  Mask kept = ancestors(graph, roots);
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (graph[id].prim == Prim::Result) kept[id] = kept[graph[id].operands[0]];
  }
  NodeId begin = 0;
  recording.operations.remove_if([&](const Recording::Listed& listed) {
    bool needed = false;
    for (; begin < listed.end; ++begin)
      needed = needed || (kept[begin] && graph[begin].prim != Prim::Input);
    return !needed;
  });

  for (NodeId id = 0; id < graph.size(); ++id) {
    // A watched input stays watched, even if no output depends on it.
    kept[id] = kept[id] || (graph[id].prim == Prim::Input && recording.followed[id]);
    if (kept[id]) continue;
    recording.values[id] = {};
    recording.followed[id] = false;
  }
  recording.nodes.keep_only(kept);
}

}  // namespace gradfuse::detail
