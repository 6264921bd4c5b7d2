#include "backends/gpu/plan.h"

#include "backends/gpu/passes.h"
#include "backends/gpu/policy.h"
#include "codegen/plan/input_layouts.h"

namespace gradfuse::detail::gpu {
namespace {

void describe_call(Plan& plan, const Op& op, Step& step) {
  step.callee = op.call->callee;
  for (const Read& read : op.reads) step.places.push_back(plan.memory.places[read.source]);
  for (const Dim& size : op.call->sizes) step.sizes.push_back(plan.sizes.slot(size));
  if (step.callee->is_closed()) return;
  const Control& control = *step.callee->control();
  for (const Graph& body : control.bodies) {
    const Inputs inputs{.layouts = dense_layouts(body).views, .updated = updated_inputs(control)};
    step.bodies.push_back(std::make_unique<const Plan>(body, inputs, body.symbols));
  }
}

void describe_kernel(Plan& plan, const Kernel& kernel, Step& step) {
  const Op& first = plan.program.ops[kernel.ops[0]];
  const KernelSource source{plan.program, plan.schedule.stored, kernel, plan.sizes, step.code};
  if (first.kind == OpKind::Nested) {
    const auto* apart = dynamic_cast<const SetApart*>(first.call->callee.get());
    if (!apart || !apart->lanes()) return describe_call(plan, first, step);
    emit_lanes(source, *apart->lanes());
  } else if (first.kind == OpKind::Sort) {
    emit_sort(source);
  } else if (first.stands_alone()) {
    fail("internal error: a GPU has no kernel for {}", describe(plan.program, kernel.ops[0]));
  } else {
    kernel.contraction ? emit_contraction(source) : emit_row_kernel(source);
  }
  step.scratch_bytes = plan.sizes.slot(step.code.scratch_bytes);
  for (Launch& launch : step.code.launches) {
    step.modules.emplace_back(launch.ptx);
    for (auto& [kind, id] : launch.arguments) {
      if (kind == LaunchArgument::Kind::Memory) id = plan.memory.places[id];
    }
  }
}

void log_kernel(const Plan& plan, const Step& step) {
  const Kernel& kernel = plan.schedule.kernels[step.kernel];
  std::string text = fmt::format("kernel {} of {} on a GPU: rows {}, columns {}", step.kernel + 1,
                                 plan.schedule.kernels.size(), kernel.rows, kernel.columns);
  for (const OpId id : kernel.ops) text += "\n  " + describe(plan.program, id);
  write_log(text);
}

}  // namespace

Plan::Plan(const Graph& graph, const Inputs& inputs, const Shape& symbols)
    : graph(graph),
      symbols(symbols),
      program(lower(graph, inputs, gpu_policy())),
      schedule(fuse(program, gpu_policy())),
      memory(plan_memory(program, schedule, inputs.layouts.size())),
      overwriting(program, schedule, inputs.layouts.size()),
      sizes(symbols) {
  for (const std::vector<TensorType>& types : {input_types(graph), output_types(graph)}) {
    for (const TensorType& type : types)
      bytes.push_back(sizes.slot(type.numel() * itemsize(type.dtype)));
  }
  for (const Dim& block : memory.blocks) bytes.push_back(sizes.slot(block));
  for (const ProgramOutput& output : program.outputs) {
    output_shapes.emplace_back();
    for (const Dim& size : output.type.shape) output_shapes.back().push_back(sizes.slot(size));
  }
  for (size_t position = 0; position < schedule.kernels.size(); ++position) {
    const Kernel& kernel = schedule.kernels[position];
    if (program.ops[kernel.ops[0]].kind == OpKind::Filled || is(product(kernel.rows), 0)) continue;
    steps.emplace_back().kernel = position;
    if (logs(LogTopic::Kernels)) log_kernel(*this, steps.back());
    describe_kernel(*this, kernel, steps.back());
  }
}

CodeStats Plan::stats() const {
  CodeStats total{0, 0, largest_arena};
  for (const Step& step : steps) {
    total.kernels += std::ssize(step.code.launches);
    for (const Modules& modules : step.modules) total.kernels_compiled += modules.compiled();
    for (const auto& body : step.bodies) total.include(body->stats());
  }
  return total;
}

}  // namespace gradfuse::detail::gpu
