#include "autodiff/tape/recording_key.h"

#include "autodiff/tape/foreign_operation.h"
#include "core/tree.h"
#include "runtime/capture/memo.h"

namespace gradfuse::detail {
namespace {

void add_nodes(MemoKey& key, const NodeIds& nodes) {
  key.add(std::ssize(nodes));
  key.words.append(nodes.begin(), nodes.end());
}

/// Leaves a constant's value out of the key. No rule looks at that value: it uses the constant as
/// it does any other operand.
void add_attributes(MemoKey& key, const Attributes& attributes) {
  const FlatAttributes flat = as_lists(attributes);
  key.add(static_cast<int64_t>(flat.dtype.value_or(DType())));
  key.add(std::ssize(flat.integers));
  key.words.append(flat.integers.begin(), flat.integers.end());
  key.add(flat.sizes);
  const auto* call = attributes.find<attr::Call>();
  if (!call) return;
  key.add_object(call->callee);
  // A foreign operation's rule is the user's code, which may depend on anything, so the backward
  // pass cannot be skipped.
  if (dynamic_cast<const ForeignOperation*>(call->callee.get())) key.is_complete = false;
}

}  // namespace

void add_recording(MemoKey& key, const Recording& recording, std::span<const Tensor> targets,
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
