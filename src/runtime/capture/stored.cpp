#include "runtime/capture/stored.h"

#include "runtime/capture/functions.h"

namespace gradfuse::detail {

void fill_stored(std::span<const StoredTensor> stored, std::span<const Tensor> outputs) {
  for (const auto& [tracer, output] : stored) {
    *Access::state(tracer) = state_of(outputs[output]);
    Access::state(tracer)->tapes.take(state_of(outputs[output]).tapes);
    if (is_tracer(tracer)) current_capture()->adopt(tracer);
  }
}

void rescue_stored(std::span<const StoredTensor> stored, const Graph& graph, const Feeds& feeds,
                   Leaves arguments) {
  if (stored.empty()) return;
  std::vector<NodeId> wanted;
  for (const StoredTensor& each : stored) wanted.push_back(graph.outputs[each.output]);
  const std::vector<bool> needed = ancestors(graph, wanted);
  Graph part;
  std::vector<NodeId> renamed(graph.size());
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (needed[id] || graph[id].prim == Prim::Input)
      renamed[id] = part.add_copy(graph[id], renamed);
  }
  if (host_calls_in(part) != HostCalls::None) return;
  try {
    const std::vector<Tensor> values = node_values(part, feeds.peek(arguments));
    std::vector<Tensor> outputs(graph.outputs.size());
    for (const StoredTensor& each : stored)
      outputs[each.output] = values[renamed[graph.outputs[each.output]]];
    fill_stored(stored, outputs);
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the call's own error is the one to see.
  }
}

}  // namespace gradfuse::detail
