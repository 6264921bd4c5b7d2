#include "codegen/plan/summary.h"

#include <map>
#include <set>

#include "codegen/lower/strip_loop.h"
#include "codegen/scalars/scalar_kernel.h"

namespace gradfuse::detail::codegen {
namespace {

/// For each operand of a kernel on scalars, how many elements it loads. It may take only a row of a
/// table.
std::vector<std::optional<Dim>> elements_loaded(const Op& op) {
  std::vector<std::optional<Dim>> counts(op.reads.size());
  if (!op.scalars) return counts;
  const ScalarProgram& program = op.scalars->program();
  const std::vector<bool> live = program.live_steps();
  for (size_t id = 0; id < live.size(); ++id) {
    const ScalarStep& step = program.steps[id];
    if (!live[id] || (step.kind != ScalarStep::Kind::Load && step.kind != ScalarStep::Kind::Fetch))
      continue;
    std::optional<Dim>& count = counts[program.inputs[step.input].position];
    count = count.value_or(0) + program.examples;
  }
  return counts;
}

}  // namespace

std::vector<std::string> operations_of(const Graph& graph, const KernelSummary& kernel) {
  if (!kernel.inside) return operations_of(graph, kernel.nodes);
  std::vector<std::string> names = operations_of(*kernel.inside->body, kernel.inside->nodes);
  names[0].insert(0, kernel.inside->path);
  return names;
}

KernelSummary summarize(const Program& program, const Schedule& schedule, const Kernel& kernel) {
  std::set<NodeId> nodes, computed;
  std::map<OpId, Dim> elements;
  const auto note = [&](const Read& read, const std::optional<Dim>& limit = {}) {
    Dim count = product(without_repeats(read.view).sizes);
    if (limit && hint(*limit) < hint(count)) count = *limit;
    Dim& most = elements.try_emplace(read.source, count).first->second;
    if (hint(count) > hint(most)) most = count;
  };
  for (const OpId id : kernel.ops) {
    const Op& op = program.ops[id];
    nodes.insert(op.node);
    if (op.strips) nodes.insert(op.strips->members.begin(), op.strips->members.end());
    if (!op.only_copies()) computed.insert(op.node);
    const std::vector<std::optional<Dim>> limits = elements_loaded(op);
    for (size_t i = 0; i < op.reads.size(); ++i) {
      const Read& read = op.reads[i];
      if (!kernel.has(read.source) && !program.ops[read.source].is_free()) note(read, limits[i]);
    }
    if (op.target) {
      note(*op.target);
    } else if (schedule.stored[id] && op.kind < OpKind::Attend) {
      elements[id] = op.rows();
    }
  }
  Dim bytes = 0;
  for (const auto& [id, count] : elements) bytes += count * itemsize(program.ops[id].dtype);
  return {{nodes.begin(), nodes.end()}, {computed.begin(), computed.end()}, bytes};
}

std::vector<NodeId> nodes_left_by(const Graph& graph, const Program& program,
                                  const Schedule& schedule, const Kernel& kernel) {
  std::vector<NodeId> nodes;
  for (NodeId id = 0; id < graph.size(); ++id) {
    const OpId source = program.values[id].source;
    const Op& op = program.ops[source];
    // The results of a factorisation are made for its own node.
    const bool is_own =
        op.node == id || (graph[id].prim == Prim::Result && op.node == graph[id].operands[0]);
    if (is_own && !has_several_results(graph[id].prim) && op.kind != OpKind::Nested &&
        schedule.stored[source] &&
        kernel.has(op.kind == OpKind::Filled ? op.reads[0].source : source))
      nodes.push_back(id);
  }
  return nodes;
}

}  // namespace gradfuse::detail::codegen
