#include "codegen/plan/summary.h"

#include <map>
#include <set>

#include "codegen/lower/strip_loop.h"

namespace gradfuse::detail::codegen {

std::vector<std::string> operations_of(const Graph& graph, const KernelSummary& kernel) {
  if (!kernel.inside) return operations_of(graph, kernel.nodes);
  std::vector<std::string> names = operations_of(*kernel.inside->body, kernel.inside->nodes);
  names[0].insert(0, kernel.inside->path);
  return names;
}

KernelSummary summarize(const Program& program, const Schedule& schedule, const Kernel& kernel) {
  std::set<NodeId> nodes, computed;
  std::map<OpId, Dim> elements;
  const auto note = [&](const Read& read) {
    const Dim count = product(without_repeats(read.view).sizes);
    Dim& most = elements.try_emplace(read.source, count).first->second;
    if (hint(count) > hint(most)) most = count;
  };
  for (const OpId id : kernel.ops) {
    const Op& op = program.ops[id];
    nodes.insert(op.node);
    if (op.strips) nodes.insert(op.strips->members.begin(), op.strips->members.end());
    if (!op.only_copies()) computed.insert(op.node);
    for (const Read& read : op.reads) {
      if (!kernel.has(read.source) && !program.ops[read.source].is_free()) note(read);
    }
    if (op.target) {
      note(*op.target);
    } else if (schedule.stored[id] && op.kind < OpKind::Scalars) {
      elements[id] = op.rows();
    }
  }
  Dim bytes = 0;
  for (const auto& [id, count] : elements) bytes += count * itemsize(program.ops[id].dtype);
  return {{nodes.begin(), nodes.end()}, {computed.begin(), computed.end()}, bytes};
}

}  // namespace gradfuse::detail::codegen
