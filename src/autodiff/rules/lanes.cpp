#include "autodiff/rules/lanes.h"

#include <gradfuse/ops/reductions.h>
#include <gradfuse/ops/shape.h>

#include "autodiff/rules/control_rules.h"
#include "backends/gpu/lanes/suitability.h"
#include "ir/passes.h"
#include "runtime/capture/capture.h"
#include "runtime/capture/functions.h"
#include "runtime/dispatch/apply.h"
#include "runtime/dispatch/values.h"

namespace gradfuse::detail {
namespace {

using List = std::span<const Tensor>;

Dim count_lanes(const Control& control) { return output_types(control.bodies[0])[0].shape[0]; }

}  // namespace

std::optional<Tensors> map_in_lanes(const Graph& function, Batch inputs, Dim size) {
  // Registers need the sizes of one example to be fixed. A capture for each is worth that, but an
  // export has to serve them all.
  const Shape symbols = used_symbols(function);
  const Capture* capture = current_capture();
  if (is(size, 0) || (!symbols.empty() && (!capture || capture->purpose() == Purpose::Export)))
    return std::nullopt;
  Substitution fixed;
  for (const Dim& symbol : symbols) fixed.bind(symbol, hint(symbol));
  Graph flat = flatten_calls(with_sizes(function, fixed));
  if (!gpu::is_loop_for_lanes(flat)) return std::nullopt;
  for (const Dim& symbol : symbols) symbol.specialize();
  for (Tensor& input : inputs.values) input = with_shape(input, fixed(input.shape()));
  size = fixed(size);
  Control control{Control::Kind::Checkpoint,
                  {batched_body(flat, inputs.mapped, size, std::nullopt)}};
  control.per_example =
      std::make_shared<const PerExample>(PerExample{std::move(flat), inputs.mapped});
  // A check that fails in a lane names its own operation.
  const AnonymousScope anonymous;
  return call_control(std::move(control), inputs.values);
}

/// Each lane runs its function again, so that what the backward pass needs never leaves its thread.
std::optional<Tensors> pull_back_lanes(const Control& control, List operands, const Mask& active,
                                       List seeds) {
  const Graph& function = control.per_example->graph;
  const Mask& mapped = control.per_example->mapped;
  const Graph backward =
      gradient_graph(function, active, defined_among(seeds), [&](List in, List given) {
        return run_and_pull_back(as_repetition(function), in, active, given);
      });
  Batch inputs{followed_by(operands, those_defined(seeds)), mapped};
  inputs.mapped.resize(inputs.values.size(), true);
  const std::optional<Tensors> found = map_in_lanes(backward, inputs, count_lanes(control));
  if (!found) return std::nullopt;
  Tensors gradients = spread_over(active, *found);
  for (size_t i = 0; i < gradients.size(); ++i) {
    if (active[i] && !mapped[i]) gradients[i] = sum(gradients[i], 0);
  }
  return gradients;
}

std::optional<Tensors> push_forward_lanes(const Control& control, List operands, List tangents) {
  const PerExample& own = *control.per_example;
  const Graph& function = own.graph;
  const Mask given = defined_among(tangents);
  std::vector<TensorType> types = input_types(function);
  Batch inputs{followed_by(operands, those_defined(tangents)), own.mapped};
  for (size_t i = 0; i < given.size(); ++i) {
    if (!given[i]) continue;
    types.push_back(function[function.inputs()[i]].type());
    inputs.mapped.push_back(own.mapped[i]);
  }
  Mask found;
  const Graph forward = capture_graph(types, [&](List in) {
    const Tensors all = repeat_with_tangents(function, in, given);
    found = defined_among(all);
    return those_defined(all);
  });
  const std::optional<Tensors> results = map_in_lanes(forward, inputs, count_lanes(control));
  return results ? std::optional(spread_over(found, *results)) : std::nullopt;
}

/// The new axis, such as the directions of a Jacobian, goes inside each lane.
std::optional<Tensors> batch_lanes(const Control& control, const Batch& operands,
                                   const MappedAxis& examples) {
  if (examples.taking.defined() || examples.size.is_symbolic()) return std::nullopt;
  const auto& [function, mapped] = *control.per_example;
  Batch inputs{operands.values, mapped};
  for (size_t i = 0; i < mapped.size(); ++i) {
    if (mapped[i] && operands.mapped[i]) inputs.values[i] = transpose(inputs.values[i], 0, 1);
  }
  std::optional<Tensors> results =
      map_in_lanes(batched_body(function, operands.mapped, examples.size, std::nullopt), inputs,
                   count_lanes(control));
  for (size_t i = 0; results && i < results->size(); ++i)
    (*results)[i] = transpose((*results)[i], 0, 1);
  return results;
}

}  // namespace gradfuse::detail
