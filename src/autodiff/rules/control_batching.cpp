#include <gradfuse/ops/elementwise.h>
#include <gradfuse/ops/reductions.h>
#include <gradfuse/ops/shape.h>

#include "autodiff/rules/batching.h"
#include "autodiff/rules/lanes.h"
#include "ops/operands.h"
#include "ops/primitives.h"
#include "runtime/capture/functions.h"
#include "runtime/dispatch/apply.h"
#include "runtime/dispatch/values.h"
#include "runtime/opaque/opaque.h"

namespace gradfuse::detail {
namespace {

using List = std::span<const Tensor>;

/// Runs one branch for the whole batch. If no example takes it, it is skipped and gives zeros.
Tensors run_branch(const Graph& body, const Batch& operands, const MappedAxis& examples) {
  Tensors inputs = operands.values;
  for (size_t i = 1; i < inputs.size(); ++i) {
    if (operands.mapped[i]) inputs[i] = examples.repeated(inputs[i]);
  }
  inputs[0] = any(examples.taking);
  Mask mapped = operands.mapped;
  mapped[0] = false;
  const Graph taken = batched_body(body, mapped, examples.size, inputs.size());
  inputs.push_back(examples.taking);
  const Graph skipped = capture_graph(types_of(inputs), [&](List) {
    Tensors zeros;
    for (const NodeId id : taken.outputs) zeros.push_back(constant(taken[id].type(), false));
    return zeros;
  });
  return call_control({Control::Kind::Cond, {taken, skipped}}, inputs);
}

Tensors select_by_example(const Control& cond, const Batch& operands, const MappedAxis& examples) {
  const auto those_where = [&](const Tensor& holds) {
    return MappedAxis(examples.size,
                      examples.taking.defined() ? logical_and(holds, examples.taking) : holds);
  };
  const Tensor& predicate = operands.values[0];
  Tensors results = run_branch(cond.bodies[0], operands, those_where(predicate));
  const Tensors others = run_branch(cond.bodies[1], operands, those_where(logical_not(predicate)));
  for (size_t i = 0; i < results.size(); ++i) {
    results[i] =
        examples.repeated(where(for_each_element_of(results[i], predicate), results[i], others[i]));
  }
  return results;
}

/// One iteration of a `while` for the examples that are `running`, of which there is at least one.
/// The others keep their carries.
Tensors step_examples(const Control& loop, Batch inputs, const MappedAxis& running) {
  Tensors carries = followed_by(List(inputs.values).last(loop.carries), {});
  for (size_t i = 0; i < inputs.values.size(); ++i) {
    if (inputs.mapped[i]) inputs.values[i] = running.repeated(inputs.values[i]);
  }
  const Tensors next = evaluate_batched(loop.bodies[0], inputs, running).with_mapped_axis(running);
  for (size_t i = 0; i < next.size(); ++i)
    carries[i] = where(for_each_element_of(next[i], running.taking), next[i], carries[i]);
  return carries;
}

/// A `while` whose condition differs between examples. A further carry says whether any example is
/// still running. One that takes no part never runs.
Tensors loop_by_example(const Control& loop, const Batch& operands, const Mask& mapped,
                        const MappedAxis& examples) {
  const size_t flag = loop.constants;
  Tensors inputs = operands.with_mapped_axis(examples, &mapped);
  if (examples.taking.defined()) inputs[flag] = logical_and(inputs[flag], examples.taking);
  inputs.insert_at(flag, any(inputs[flag]));
  const Graph body = capture_graph(types_of(inputs), [&](List in) {
    Tensors next = step_examples(loop, {followed_by(in.first(flag), in.subspan(flag + 1)), mapped},
                                 {examples.size, in[flag + 1]});
    next.insert_at(0, any(next[0]));
    return next;
  });
  Tensors results =
      call_control({Control::Kind::While, {body}, flag, loop.carries + 1, loop.length}, inputs);
  results.erase_at(0);
  for (Tensor& result : results) result = examples.repeated(result);
  return results;
}

Batch call_host_batched(Control control, const Batch& operands, const MappedAxis& examples) {
  if (control.host->host_calls() != HostCalls::None) raise_opaque_in_vmap(control.host->name());
  const Tensors inputs = operands.with_mapped_axis(examples);
  std::vector<TensorType> outputs = output_types(control.bodies[0]);
  for (TensorType& type : outputs) type.shape.insert_at(0, examples.size);
  control.bodies[0] = declaration(types_of(inputs), outputs);
  return {call_control(std::move(control), inputs), Mask(outputs.size(), true)};
}

}  // namespace

Graph batched_body(const Graph& body, Mask inputs, const Dim& size, std::optional<size_t> taking,
                   const Mask* outputs) {
  std::vector<TensorType> types = input_types(body);
  // A custom rule also takes tangents or gradients, which are always mapped.
  inputs.resize(types.size(), true);
  for (size_t i = 0; i < types.size(); ++i) {
    if (inputs[i]) types[i].shape.insert_at(0, size);
  }
  if (taking) types.insert(types.begin() + static_cast<ptrdiff_t>(*taking), {bool_, size});
  return capture_graph(types, [&](List in) {
    const MappedAxis examples(size, taking ? in[*taking] : Tensor());
    Batch own{{in.begin(), in.end()}, inputs};
    if (taking) own.values.erase_at(*taking);
    return evaluate_batched(body, own, examples).with_mapped_axis(examples, outputs);
  });
}

Batch call_control_batched(const Control& control, const Batch& operands,
                           const MappedAxis& examples) {
  const Dim& size = examples.size;
  if (control.host) return call_host_batched(control, operands, examples);
  const Graph& body = control.bodies[0];
  Mask inputs = over_all_steps(control, operands.mapped, dependent_nodes);
  Mask outputs(body.outputs.size(), true);
  if (const auto results =
          control.per_example ? batch_lanes(control, operands, examples) : std::nullopt)
    return {*results, outputs};
  if (control.kind == Control::Kind::Cond && inputs[0])
    return {select_by_example(control, operands, examples), outputs};
  const bool by_example = control.kind == Control::Kind::While && inputs[control.constants];
  if (by_example || control.kind >= Control::Kind::CustomJvp)
    std::fill(inputs.begin() + static_cast<ptrdiff_t>(control.constants), inputs.end(), true);
  if (by_example) return {loop_by_example(control, operands, inputs, examples), outputs};
  if (control.kind == Control::Kind::Sized && inputs[0]) {
    // The largest size serves every example.
    Batch largest = operands;
    largest.values[0] = apply(Prim::Max, {padded(operands.values[0], 0, 0, 1)}, attr::Reduce{0});
    largest.mapped[0] = false;
    return call_control_batched(control, largest, examples);
  }

  for (size_t i = 0; i < control.carries; ++i) outputs[i] = inputs[control.constants + i];
  // A custom function has no gradient for what its examples share. Any other body is told which
  // examples take part, by a further constant or else by a last input.
  std::optional<size_t> taking;
  const bool has_constants = control.is_loop() || control.kind == Control::Kind::Implicit;
  if (examples.taking.defined() && (has_constants || control.kind < Control::Kind::CustomJvp))
    taking = has_constants ? control.constants : inputs.size();
  Control batched = control;
  batched.per_example = nullptr;
  if (taking && has_constants) ++batched.constants;
  batched.transform_bodies([=, is_loop = control.is_loop()](const Graph& each) {
    return batched_body(each, inputs, size, taking, is_loop ? &outputs : nullptr);
  });
  // A scan slices its first axis, so the axis of examples has to come second.
  Tensors arguments = operands.with_mapped_axis(examples, &inputs);
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (inputs[i] && control.is_sliced_input(i)) arguments[i] = transpose(arguments[i], 0, 1);
  }
  if (taking) arguments.insert_at(*taking, examples.taking);
  Tensors results = call_control(std::move(batched), arguments);
  for (size_t i = 0; i < results.size(); ++i) {
    if (control.is_sliced_output(i)) results[i] = transpose(results[i], 0, 1);
  }
  return {results, outputs};
}

}  // namespace gradfuse::detail
