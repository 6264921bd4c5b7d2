#include "autodiff/recording_key.h"

#include "autodiff/foreign_operation.h"
#include "core/tree.h"
#include "runtime/steps.h"

namespace gradfuse::detail {
namespace {

void add_nodes(StepKey& key, const NodeIds& nodes) {
  key.add(std::ssize(nodes));
  key.words.append(nodes.begin(), nodes.end());
}

/// No rule looks at the value of a constant: it uses the constant as it does any other operand.
void add_attributes(StepKey& key, const Attributes& attributes) {
  key.add(static_cast<int64_t>(attributes.dtype));
  key.add(std::ssize(attributes.axes));
  key.words.append(attributes.axes.begin(), attributes.axes.end());
  key.add(attributes.sizes);
  if (!attributes.callee) return;
  key.add_object(attributes.callee);
  // Its rule is the user's code.
  if (dynamic_cast<const ForeignOperation*>(attributes.callee.get())) key.is_complete = false;
}

}  // namespace

void add_recording(StepKey& key, const Recording& recording, std::span<const Tensor> targets,
                   std::span<const tree::Leaf> sources) {
  if (!recording.links.empty() || !recording.hidden_uses.empty()) key.is_complete = false;
  const Graph& graph = recording.graph;
  key.words.reserve(key.words.size() + 12 * size_t{graph.size()});
  key.add(int64_t{graph.size()});
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    key.add(2 * static_cast<int64_t>(node.prim) + (recording.followed[id] ? 1 : 0));
    add_nodes(key, node.operands);
    if (node.held_attributes) add_attributes(key, *node.held_attributes);
    add_tensor(key, recording.values[id]);
  }
  key.add(std::ssize(targets));
  for (const Tensor& target : targets) {
    key.add(type_of(target));
    add_nodes(key, recording.followed_nodes(target));
  }
  key.add(std::ssize(sources));
  for (const tree::Leaf& source : sources) {
    key.add(type_of_leaf(source));
    add_nodes(key, recording.followed_nodes(source));
  }
}

}  // namespace gradfuse::detail
