#include "backends/cpu/plan/scheduled_program.h"

#include "backends/cpu/policy.h"
#include "backends/cpu/strips/search.h"

namespace gradfuse::detail::cpu {

ScheduledProgram::ScheduledProgram(const Graph& graph, const Inputs& inputs,
                                   const PlanOptions& options)
    : options(options), input_count(inputs.layouts.size()) {
  const TargetPolicy policy = cpu_policy(options);
  program = lower(graph, inputs, policy);
  schedule = fuse(program, policy);
  // Strips are chosen by what the kernels would store without them, so this takes a second round.
  const Strips strips =
      find_strips(graph, program, schedule, options.target->caches, !options.is_for_strip);
  if (!strips.loops.empty()) {
    program = lower(graph, inputs, policy, &strips);
    schedule = fuse(program, policy);
  }
  memory = plan_memory(program, schedule, input_count);
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Dim count = graph[id].type().numel();
    const auto is_count = [&](const Dim& known) { return same(known, count); };
    if (count.is_symbolic() && std::ranges::none_of(element_counts, is_count))
      element_counts.push_back(count);
  }
}

}  // namespace gradfuse::detail::cpu
