#include <gradfuse/context/sinks.h>

#include <algorithm>

#include "autodiff/tape/tape.h"
#include "compiler/backends/graph_view.h"
#include "ir/passes.h"

namespace gradfuse {

using namespace detail;

namespace {

compiler::Graph graph_for_backends(const Recording& recording,
                                   std::span<const tree::Leaf> outputs) {
  Excerpt excerpt = excerpt_of(recording, outputs);
  return make_graph_view(optimize(excerpt.graph), std::move(excerpt.inputs));
}

}  // namespace

compiler::Graph GradientTape::graph_of(const Leaves& outputs, Location where) const {
  const OpScope op("to_graph", where);
  return graph_for_backends(owned_tape(*this).recording(), outputs);
}

TapeSink::TapeSink(const GradientTape& tape) : tape_(owned_tape(tape).shared_from_this()) {}

void TapeSink::on_trace(const OpTrace& trace) {
  const OpScope op("TapeSink", Place());
  tape_->check_open();
  tape_->add_trace(trace);
}

GraphSink::GraphSink()
    : tape_(
          std::make_shared<Tape>(TapeOptions{.compute_gradients = false, .watch_variables = false},
                                 Tape::Extent::Everything)) {}

void GraphSink::on_trace(const OpTrace& trace) {
  const OpScope op("GraphSink", Place());
  tape_->add_trace(trace);
}

compiler::Graph GraphSink::compute_graph() const {
  const OpScope op("compute_graph", Place());
  const Recording& recording = tape_->recording();
  std::vector<bool> used(recording.graph.size());
  for (NodeId id = 0; id < recording.graph.size(); ++id) {
    for (const NodeId operand : recording.graph[id].operands) used[operand] = true;
  }
  std::vector<tree::Leaf> outputs;
  for (const Recording::Listed& listed : recording.operations) {
    for (const Tensor& output : listed.outputs) {
      const std::optional<NodeId> node = recording.node_of(output);
      if (!node || used[*node]) continue;
      used[*node] = true;
      outputs.emplace_back(output);
    }
  }
  return graph_for_backends(recording, outputs);
}

void GraphSink::clear() { tape_->clear(); }

CompositeSink::CompositeSink(std::vector<std::shared_ptr<Sink>> sinks) : sinks_(std::move(sinks)) {
  if (const auto null = std::ranges::find(sinks_, nullptr); null != sinks_.end())
    fail("CompositeSink: needs sinks, but number {} is null", null - sinks_.begin());
}

void CompositeSink::on_trace(const OpTrace& trace) {
  for (const auto& sink : sinks_) sink->on_trace(trace);
}

}  // namespace gradfuse
