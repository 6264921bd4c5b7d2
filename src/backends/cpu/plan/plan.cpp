#include "backends/cpu/plan/plan.h"

#include "codegen/lower/strip_loop.h"

namespace gradfuse::detail::cpu {
namespace {

void log_kernel(const ScheduledProgram& scheduled, size_t position, const KernelCode& code) {
  const Schedule& schedule = scheduled.schedule;
  const Kernel& kernel = schedule.kernels[position];
  std::string text = fmt::format("kernel {} of {}: rows {}, columns {}, {} tasks", position + 1,
                                 schedule.kernels.size(), kernel.rows, kernel.columns, code.tasks);
  for (const OpId id : kernel.ops) {
    text += fmt::format("\n  {}{}", describe(scheduled.program, id),
                        schedule.stored[id] ? " (stored)" : "");
  }
  write_log(logs(LogTopic::Llvm) ? text + "\n" + to_string(code.function) : text);
}

/// The step for the kernel at `position` in the schedule, or nothing if it has no work to do.
std::optional<Step> describe_step(const ScheduledProgram& scheduled, size_t position) {
  const Program& program = scheduled.program;
  const PlanOptions& options = scheduled.options;
  const Kernel& kernel = scheduled.schedule.kernels[position];
  const Op& first = program.ops[kernel.ops[0]];
  KernelCode code;
  if (first.kind != OpKind::Nested)
    code = emit_kernel({program, scheduled.schedule.stored, kernel, *options.target}, options);
  if (logs(LogTopic::Kernels)) log_kernel(scheduled, position, code);
  if (first.kind == OpKind::Nested) return describe_nested(program, first, options);
  if (is(code.tasks, 0)) return std::nullopt;
  KernelLaunch launch{std::move(code.function), std::move(code.routines), code.tasks,
                      code.scratch_bytes, code.work};
  for (size_t i = 0; i < code.pointers.size(); ++i) {
    if (code.pointers[i].kind != PointerArgument::Kind::Report) continue;
    const Op& check = program.ops[code.pointers[i].id];
    launch.checks.push_back({i, check.size, check.role, check.origin});
  }
  return Step{std::move(code.pointers), std::move(code.sizes), std::move(launch), {}};
}

/// The summaries of a strip's kernels, with the outer graph's node ids and the bytes of all strips.
std::vector<KernelSummary> summaries_of_strips(const StripLoop& loop, const Plan& body) {
  Substitution whole_strip;
  if (loop.length.is_symbolic()) whole_strip.bind(loop.length, loop.split.length);
  std::vector<KernelSummary> all = body.summaries;
  for (KernelSummary& kernel : all) {
    for (NodeId& id : kernel.nodes) id = loop.origins[id];
    for (NodeId& id : kernel.computed) id = loop.origins[id];
    kernel.bytes = whole_strip(kernel.bytes) * loop.split.strips();
  }
  return all;
}

}  // namespace

Plan::Plan(const ScheduledProgram& scheduled, Shape symbols)
    : options(scheduled.options),
      symbols(std::move(symbols)),
      input_count(scheduled.input_count),
      blocks(scheduled.memory.blocks),
      element_counts(scheduled.element_counts),
      overwriting(scheduled.program, scheduled.schedule, input_count) {
  const Program& program = scheduled.program;
  for (const ProgramOutput& output : program.outputs) outputs.push_back(output.type);
  for (size_t position = 0; position < scheduled.schedule.kernels.size(); ++position) {
    std::optional<Step> step = describe_step(scheduled, position);
    if (!step) continue;
    for (auto& [kind, id] : step->pointers) {
      if (kind == PointerArgument::Kind::Memory) id = scheduled.memory.places[id];
    }
    const Kernel& kernel = scheduled.schedule.kernels[position];
    step->kernel = position;
    step->is_invariant = kernel.is_invariant(program);
    step->first_summary = summaries.size();
    if (const auto& loop = program.ops[kernel.ops[0]].strips)
      std::ranges::move(summaries_of_strips(*loop, step->bodies[0]), std::back_inserter(summaries));
    else
      summaries.push_back(summarize(program, scheduled.schedule, kernel));
    steps.push_back(std::move(*step));
  }
}

}  // namespace gradfuse::detail::cpu
