#include "ir/ordering.h"

#include <queue>

namespace gradfuse::detail {

std::vector<Prerequisites> prerequisites_of(const Graph& graph) {
  std::vector<Prerequisites> steps(graph.size());
  for (NodeId id = 0; id < graph.size(); ++id)
    steps[id].needed.assign(graph[id].operands.begin(), graph[id].operands.end());
  return steps;
}

std::vector<NodeId> in_dependency_order(const std::vector<Prerequisites>& steps) {
  struct Progress {
    size_t needed = 0, preferred = 0;
    bool is_done = false;
    std::vector<std::pair<NodeId, bool>> waiting = {};  // Each with whether it needs this step.
  };
  std::vector<Progress> progress(steps.size());
  // A step that still prefers to wait sorts after all that do not.
  using Entry = std::pair<bool, NodeId>;
  std::priority_queue<Entry, std::vector<Entry>, std::greater<>> ready;
  const auto offer = [&](NodeId id) {
    if (progress[id].needed == 0) ready.emplace(progress[id].preferred > 0, id);
  };
  for (NodeId id = 0; id < steps.size(); ++id) {
    for (const NodeId other : steps[id].needed) progress[other].waiting.emplace_back(id, true);
    for (const NodeId other : steps[id].preferred) progress[other].waiting.emplace_back(id, false);
    progress[id].needed = steps[id].needed.size();
    progress[id].preferred = steps[id].preferred.size();
    offer(id);
  }
  std::vector<NodeId> order;
  while (!ready.empty()) {
    const NodeId id = ready.top().second;
    ready.pop();
    if (std::exchange(progress[id].is_done, true)) continue;
    order.push_back(id);
    for (const auto& [other, needs] : progress[id].waiting) {
      if (--(needs ? progress[other].needed : progress[other].preferred) == 0) offer(other);
    }
  }
  return order;
}

}  // namespace gradfuse::detail
