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

/// The checks of a kernel whose first op is `first`, in the order in which their failures count.
std::vector<Check> checks_of(const Program& program, const Op& first, const KernelCode& code) {
  std::vector<Check> checks;
  for (size_t i = 0; i < code.pointers.size(); ++i) {
    const auto& [kind, id] = code.pointers[i];
    if (kind != PointerArgument::Kind::Report) continue;
    if (first.scalars) {
      const ScalarProgram::Check& check = first.scalars->program().checks[id];
      checks.push_back({i, check.bound, check.role, check.origin});
    } else {
      checks.push_back({i, program.ops[id].size, program.ops[id].role, program.ops[id].origin});
    }
  }
  std::ranges::sort(checks, {}, [&](const Check& check) {
    return std::pair(code.pointers[check.pointer].id, check.pointer);
  });
  return checks;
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
  const bool copies_input = kernel.ops.size() == 1 && first.kind == OpKind::Map &&
                            first.only_copies() && first.reads[0].source < scheduled.input_count &&
                            is_sequential(first.reads[0].view) && code.pointers.size() == 2;
  KernelLaunch launch{std::move(code.function),
                      std::move(code.routines),
                      code.tasks,
                      code.phases,
                      code.scratch_bytes,
                      code.work,
                      copies_input};
  launch.checks = checks_of(program, first, code);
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

/// The summaries of the kernels in the bodies of a control, which the node `call` runs.
std::vector<KernelSummary> summaries_of_bodies(const Step& step, NodeId call) {
  std::vector<KernelSummary> all;
  const Control& control = *step.control->control();
  const Shape& symbols = step.control->graph().symbols;
  Substitution sizes(symbols, Shape(step.sizes.begin(), step.sizes.begin() + symbols.size()));
  if (control.own_size.is_symbolic()) sizes.bind(control.own_size, hint(control.own_size));
  for (size_t i = 0; i < step.bodies.size(); ++i) {
    for (const KernelSummary& kernel : step.bodies[i].summaries) {
      KernelSummary::Inside inside =
          kernel.inside.value_or(KernelSummary::Inside{{step.control, &control.bodies[i]},
                                                       kernel.nodes,
                                                       kernel.computed,
                                                       control.bodies[i].symbols});
      inside.sizes = sizes(inside.sizes);
      inside.path.insert(0, step.control->name() + ": ");
      all.push_back({{call}, {}, sizes(kernel.bytes), std::move(inside)});
    }
  }
  return all;
}

}  // namespace

Plan::Plan(const ScheduledProgram& scheduled, Shape symbols)
    : options(scheduled.options),
      symbols(std::move(symbols)),
      input_count(scheduled.input_count),
      blocks(scheduled.memory.blocks),
      kept(scheduled.memory.kept),
      steady(scheduled.steady),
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
    const Op& first = program.ops[kernel.ops[0]];
    for (KernelSummary& summary :
         first.strips    ? summaries_of_strips(*first.strips, step->bodies[0])
         : step->control ? summaries_of_bodies(*step, first.node)
                         : std::vector{summarize(program, scheduled.schedule, kernel)}) {
      summary.nodes = scheduled.original_nodes(summary.nodes);
      summary.computed = scheduled.original_nodes(summary.computed);
      summaries.push_back(std::move(summary));
    }
    steps.push_back(std::move(*step));
  }
}

}  // namespace gradfuse::detail::cpu
