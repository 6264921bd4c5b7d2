#include "backends/cpu/plan/scheduled_program.h"

#include <set>

#include "backends/cpu/kernels/estimates.h"
#include "backends/cpu/policy.h"
#include "backends/cpu/strips/search.h"
#include "core/kept_work.h"

namespace gradfuse::detail::cpu {
namespace {

int64_t bytes_to_keep(const MemoryPlan& memory) {
  int64_t total = 0;
  for (const MemoryPlan::KeptBlock& block : memory.kept) total += block.bytes;
  return total;
}

std::vector<size_t> inputs_of_kept_work(const Program& program, const Schedule& schedule) {
  std::set<size_t> inputs;
  for (const Kernel& kernel : schedule.kernels) {
    // An invariant kernel may read what any other has computed from steady inputs.
    for (const OpId id : kernel.ops) {
      if (!program.ops[id].is_invariant) continue;
      program.ops[id].for_each_source([&](OpId source) {
        if (program.ops[source].kind == OpKind::Input) inputs.insert(source);
      });
    }
  }
  return {inputs.begin(), inputs.end()};
}

}  // namespace

ScheduledProgram::ScheduledProgram(const Graph& graph, Inputs inputs, const PlanOptions& options)
    : options(options), input_count(inputs.layouts.size()) {
  const TargetPolicy policy = cpu_policy(options);
  const auto make = [&](const Graph& from, const Strips* strips = nullptr) {
    program = lower(from, inputs, policy, strips);
    schedule = fuse(program, policy);
  };
  // Scalars and strips are both chosen by what the kernels would cost without them.
  const auto node_costs = [&](const Graph& from) {
    make(from);
    return estimate_nodes(program, schedule, from.size(), *options.target);
  };
  const auto program_cost = [&](const ScalarProgram& scalars) {
    return estimate_scalars(scalars, *options.target);
  };
  if (!inputs.is_strip) scalarized = scalarize(graph, {node_costs, program_cost});
  if (scalarized || program.ops.empty()) make(lowered(graph));
  if (program.keeps_work &&
      bytes_to_keep(plan_memory(program, schedule, input_count)) > most_kept_bytes()) {
    inputs.steady.reset();
    make(lowered(graph));
  }
  const Strips strips =
      find_strips(lowered(graph), program, schedule, options.target->caches, !options.is_for_strip);
  if (!strips.loops.empty()) make(lowered(graph), &strips);
  memory = plan_memory(program, schedule, input_count);
  if (!memory.kept.empty()) steady = inputs_of_kept_work(program, schedule);
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Dim count = graph[id].type().numel();
    const auto is_count = [&](const Dim& known) { return same(known, count); };
    if (count.is_symbolic() && std::ranges::none_of(element_counts, is_count))
      element_counts.push_back(count);
  }
}

std::vector<NodeId> ScheduledProgram::original_nodes(std::span<const NodeId> nodes) const {
  if (!scalarized) return {nodes.begin(), nodes.end()};
  std::vector<NodeId> all;
  for (const NodeId id : nodes) std::ranges::copy(scalarized->origins[id], std::back_inserter(all));
  return all;
}

}  // namespace gradfuse::detail::cpu
