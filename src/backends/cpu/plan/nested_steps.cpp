#include <numeric>

#include "backends/cpu/plan/plan.h"
#include "codegen/lower/strip_loop.h"
#include "codegen/plan/input_layouts.h"

// Builds the steps that are not kernels: branches, loops, loops over strips and closed calls. Each
// body gets a plan of its own, and the step records where that plan finds its inputs and outputs.

namespace gradfuse::detail::cpu {
namespace {

MovingPlace add_moving_place(Step& step, size_t place, size_t pointer, const Dim& offset,
                             const Dim& stride) {
  return {place, pointer, step.add_size(offset), step.add_size(stride)};
}

Plan plan_of_body(const Control& control, const Graph& body, const PlanOptions& options) {
  Inputs inputs{.layouts = dense_layouts(body).views, .updated = updated_inputs(control)};
  for (size_t i = 0; control.is_loop() && i < body.inputs().size(); ++i)
    inputs.invariant.push_back(i < control.constants);
  return {ScheduledProgram(body, inputs, options), body.symbols};
}

/// The bytes of each input of a body, and then of each output.
Shape bytes_of_places(const Graph& body, const Substitution& sizes) {
  Shape bytes;
  for (const std::vector<NodeId>* values : {&body.inputs(), &body.outputs}) {
    for (const NodeId id : *values)
      bytes.push_back(sizes(body[id].type().numel()) * itemsize(body[id].type().dtype));
  }
  return bytes;
}

/// `strides` has, for each place of the body, the bytes from one iteration's slice to the next. In
/// a split scan that is more than the body uses, since the rows of other strips lie between.
Loop describe_loop(Step& step, const Control& control, const Substitution& sizes,
                   const Shape& strides) {
  const bool is_while = control.kind == Control::Kind::While;
  const Dim length = sizes(control.length);
  const Shape bytes = bytes_of_places(control.bodies[0], sizes);
  Loop loop{step.add_size(is_while ? Dim(INT64_MAX) : length), is_while};
  loop.first_output = control.bodies[0].inputs().size();
  const UpdatedInputs updated = updated_inputs(control);
  for (size_t i = 0; i < control.carries; ++i) {
    if (updated[i]) continue;
    const size_t output = loop.first_output + i;
    loop.carries.push_back({control.constants + i, output, step.add_size(bytes[output])});
  }
  for (size_t i = 0; i < bytes.size(); ++i) {
    if (i < loop.first_output ? control.is_sliced_input(i)
                              : control.is_sliced_output(i - loop.first_output)) {
      loop.slices.push_back(
          control.reverse ? add_moving_place(step, i, i, (length - 1) * strides[i], -strides[i])
                          : add_moving_place(step, i, i, 0, strides[i]));
    }
  }
  return loop;
}

SplitScan describe_split_scan(Step& step, const Control& whole, const RowSplit& split,
                              const Substitution& sizes) {
  const Graph& body = whole.bodies[0];
  const Shape bytes = bytes_of_places(body, sizes);
  SplitScan scan{split.strips, describe_loop(step, *split.scan->control(), sizes, bytes)};
  for (size_t i = 0; i < bytes.size(); ++i) {
    const bool is_output = i >= scan.loop.first_output;
    const size_t output = i - scan.loop.first_output;
    Dim own = bytes[i];
    if (split.roles[i] == RowSplit::Role::Rows)
      own = divide_exactly(own, split.strips).value_or(0);
    else if (is_output && whole.is_sliced_output(output))
      own = own * sizes(whole.length);
    const NodeId value = is_output ? body.outputs[output] : body.inputs()[i];
    scan.parts.push_back({split.roles[i], step.add_size(own), body[value].type().dtype});
  }
  return scan;
}

Nested describe_call(Step& step, const attr::Call& call, const PlanOptions& options) {
  step.sizes = call.sizes;
  const Subgraph& callee = *call.callee;
  if (callee.is_closed()) return ClosedCall{call.callee};
  const Control& control = *callee.control();
  const Substitution sizes(callee.graph().symbols, call.sizes);
  step.control = call.callee;
  if (const std::optional<RowSplit> split =
          options.is_for_strip ? std::nullopt : split_rows(callee, options.target->caches)) {
    step.control = split->scan;
    const Control& strip = *split->scan->control();
    step.bodies.push_back(plan_of_body(strip, strip.bodies[0], options.within_strip()));
    return describe_split_scan(step, control, *split, sizes);
  }
  for (const Graph& body : control.bodies)
    step.bodies.push_back(plan_of_body(control, body, options));
  if (control.kind == Control::Kind::Sized) return SizedStep{sizes(control.length)};
  if (!control.is_loop()) return Branch{};
  return describe_loop(step, control, sizes, bytes_of_places(control.bodies[0], sizes));
}

/// Where a strip's body finds its inputs, and then the totals so far.
Inputs inputs_of_strip(const StripLoop& loop, const Op& op) {
  Inputs inputs{.layouts = {}, .is_strip = true};
  for (size_t i = 0; i < loop.inputs.size(); ++i) {
    const View& view = op.reads[i].view;
    const int axis = loop.inputs[i].axis;
    inputs.layouts.push_back({loop.split.strip_of(view.sizes, axis, loop.length), view.strides});
    inputs.invariant.push_back(axis == uncut || is(view.strides[static_cast<size_t>(axis)], 0));
  }
  for (const NodeId total : std::span(loop.body.inputs()).subspan(loop.inputs.size())) {
    inputs.layouts.push_back(View::row_major(loop.body[total].type().shape));
    inputs.invariant.push_back(false);
  }
  return inputs;
}

/// The symbols that the body's sizes and strides use. A symbolic strip length comes first.
Shape symbols_of_strip(const StripLoop& loop, std::span<const View> layouts) {
  Shape symbols;
  collect_symbols(loop.length, symbols);
  for (const Dim& symbol : used_symbols(loop.body)) collect_symbols(symbol, symbols);
  for (const View& view : layouts) {
    for (const Dim& stride : view.strides) collect_symbols(stride, symbols);
  }
  return symbols;
}

/// Appends the work of each kernel, also within strips. Returns false at any other kind of step.
bool list_work(const Plan& plan, std::vector<int64_t>& work) {
  return std::ranges::all_of(plan.steps, [&](const Step& step) {
    const auto* kernel = std::get_if<KernelLaunch>(&step.work);
    if (kernel) work.push_back(hint(kernel->work));
    return kernel || (std::holds_alternative<StripsStep>(std::get<Nested>(step.work)) &&
                      list_work(step.bodies[0], work));
  });
}

/// Whether all the threads should share each strip in turn. That is if they far outnumber the
/// loop's tasks, and the body's kernels are large enough to divide.
bool is_better_in_turn(const StripLoop& loop, const Plan& body, const PlanOptions& options) {
  constexpr int64_t least_work_of_thread = 4000;
  const int64_t tasks = loop.partial_sums > 0 ? loop.partial_sums : hint(loop.split.strips());
  std::vector<int64_t> work;
  return options.usable_threads() >= 2 * tasks && list_work(body, work) &&
         std::reduce(work.begin(), work.end()) >=
             2 * tasks * least_work_of_thread * std::ssize(work);
}

StripsStep describe_strips(Step& step, const Program& program, const Op& op,
                           const PlanOptions& options) {
  const StripLoop& loop = *op.strips;
  const Inputs inputs = inputs_of_strip(loop, op);
  step.sizes = symbols_of_strip(loop, inputs.layouts);
  step.bodies.emplace_back(ScheduledProgram(loop.body, inputs, options.within_strip()), step.sizes);
  const bool in_turn = is_better_in_turn(loop, step.bodies[0], options);
  if (in_turn) {
    PlanOptions shared = options.within_strip();
    shared.threads = options.threads;
    step.bodies[0] = Plan(ScheduledProgram(loop.body, inputs, shared), step.sizes);
  }
  if (loop.length.is_symbolic()) step.sizes[0] = loop.split.length;
  StripsStep strips{step.add_size(loop.split.units), loop.split.length, loop.partial_sums,
                    loop.length.is_symbolic() ? std::optional<size_t>(0) : std::nullopt, in_turn};
  for (size_t i = 0; i < op.reads.size(); ++i) {
    const auto& [source, view] = op.reads[i];
    const bool is_input = i < loop.inputs.size();
    const bool is_total = !is_input && loop.outputs[i - loop.inputs.size()].is_sum;
    // An output lies in memory with its cut axis, or that of its partial sums, first.
    const int axis = is_input ? loop.inputs[i].axis : 0;
    Dim stride = axis == uncut ? 0 : view.strides[static_cast<size_t>(axis)];
    if (axis != uncut && !is_total)
      stride = stride *
               loop.split.strip_of(view.sizes, axis, loop.split.length)[static_cast<size_t>(axis)];
    const size_t item = itemsize(program.ops[source].dtype);
    const size_t place = is_input ? i : inputs.layouts.size() + i - loop.inputs.size();
    const MovingPlace moving = add_moving_place(step, place, i, view.offset * item, stride * item);
    if (is_total)
      strips.totals.push_back({loop.inputs.size() + strips.totals.size(), moving});
    else
      strips.slices.push_back(moving);
  }
  return strips;
}

}  // namespace

Step describe_nested(const Program& program, const Op& op, const PlanOptions& options) {
  Step step;
  for (const Read& read : op.reads)
    step.pointers.push_back({PointerArgument::Kind::Memory, read.source});
  step.work = op.strips ? Nested(describe_strips(step, program, op, options))
                        : describe_call(step, *op.call, options);
  return step;
}

}  // namespace gradfuse::detail::cpu
