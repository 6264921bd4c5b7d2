#include <algorithm>

#include "autodiff/rules/call_rule.h"
#include "autodiff/rules/tangents.h"
#include "autodiff/tape/foreign_operation.h"
#include "autodiff/tape/tape.h"
#include "core/gpu/placement.h"
#include "runtime/dispatch/apply.h"
#include "runtime/dispatch/values.h"

namespace gradfuse::detail {
namespace {

void push_forward_node(const Recording& recording, NodeId id, const Mask& needed,
                       std::span<const Tensor> given, std::vector<Tensor>& tangents) {
  const Node& node = recording.graph[id];
  if (const auto* foreign = dynamic_cast<const ForeignOperation*>(node.callee()))
    fail<AutodiffError>(
        "{} was recorded with a backward function, so it has no forward mode. Use custom_jvp",
        foreign->name());
  Tensors operands;
  for (const NodeId operand : node.operands) operands.push_back(recording.values[operand]);
  Tensors results;
  Mask wanted;
  for (size_t i = 0; i < node.result_count(); ++i) {
    results.push_back(recording.values[id + 1 + i]);
    wanted.push_back(needed[id + 1 + i]);
  }
  std::ranges::move(push_forward_several(node, operands, results, given, wanted),
                    tangents.begin() + id + 1);
}

}  // namespace

Tensors Tape::push_forward(std::span<const Tensor> targets, std::span<const tree::Leaf> sources,
                           std::span<const Tensor> tangents) const {
  const Graph& graph = recording_.graph;
  std::vector<Tensor> found(graph.size());
  for (size_t i = 0; i < sources.size(); ++i) {
    if (!tangents[i].defined()) continue;
    for (const NodeId node : recording_.followed_nodes(sources[i]))
      accumulate(found[node], with_shape(tangents[i], graph[node].type().shape));
  }
  std::vector<NodeId> ends;
  for (const Tensor& target : targets)
    std::ranges::copy(recording_.followed_nodes(target), std::back_inserter(ends));
  const Mask needed = ancestors(graph, ends);

  for (NodeId id = 0; id < graph.size(); ++id) {
    Tensors given;
    for (const NodeId operand : graph[id].operands) given.push_back(found[operand]);
    if (!needed[id] || std::ranges::none_of(given, &Tensor::defined)) continue;
    if (has_several_results(graph[id].prim))
      push_forward_node(recording_, id, needed, given, found);
    else
      found[id] = tangent_of(graph, id, recording_.values, given);
  }

  Tensors results;
  for (const Tensor& target : targets) {
    const NodeIds nodes = recording_.followed_nodes(target);
    const Tensor tangent = or_zeros(nodes.empty() ? Tensor() : found[nodes[0]], type_of(target));
    results.push_back(
        placed(apply(Prim::Contiguous, {with_shape(tangent, target.shape())}), target.device()));
  }
  return results;
}

}  // namespace gradfuse::detail
