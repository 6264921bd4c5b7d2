#include "autodiff/call_rule.h"

#include <algorithm>

#include "autodiff/control_rules.h"
#include "autodiff/opaque_rules.h"
#include "autodiff/rules.h"
#include "autodiff/saved_values.h"
#include "autodiff/sweep.h"
#include "ir/passes.h"
#include "runtime/apply.h"
#include "runtime/capture.h"
#include "runtime/trace.h"

namespace gradfuse::detail {
namespace {

using List = std::span<const Tensor>;

Derived make_forward(const Region& region, const Mask& active_inputs) {
  Graph graph = with_stacked_values(flatten_calls(region.graph()), active_inputs);
  const Mask active = active_nodes(graph, active_inputs);
  Derived forward;
  for (const NodeId output : graph.outputs) forward.mask.push_back(active[output]);
  Mask at_hand(graph.size());
  for (const auto* known : {&graph.inputs(), &std::as_const(graph.outputs)}) {
    for (const NodeId id : *known) at_hand[id] = true;
  }
  const std::vector<NodeId> saved = values_to_save(graph, active, std::move(at_hand));
  if (saved.empty()) return forward;
  graph.outputs.insert(graph.outputs.end(), saved.begin(), saved.end());
  forward.region =
      std::make_shared<const Region>(region.name(), std::move(graph), region.backend());
  return forward;
}

using Sweep = FunctionRef<Tensors(const Graph&, const std::vector<Tensor>& values,
                                  std::span<const Tensor> seeds)>;

/// The whole forward pass is captured again, but with its outputs given. What the rules do not use
/// is dead, and what remains is the recomputation. The seeds belong to those of the inputs, or else
/// of the outputs, that are `seeded`.
Derived make_sweep(const Region& region, bool from_inputs, const Mask& seeded, Sweep sweep) {
  const AnonymousScope anonymous;
  const Graph graph = for_recomputation(as_repetition(region.graph()));
  Capture capture({.name = "the derivative of " + region.name()});
  std::vector<Tensor> values(graph.size());
  for (const NodeId id : graph.inputs()) values[id] = capture.add_input(graph[id].type());
  for (const NodeId id : graph.outputs) values[id] = capture.add_input(graph[id].type());
  Tensors seeds;
  for (size_t i = 0; i < seeded.size(); ++i) {
    seeds.push_back(seeded[i] ? capture.add_input(
                                    graph[(from_inputs ? graph.inputs() : graph.outputs)[i]].type())
                              : Tensor());
  }

  const Tensors found = sweep(graph, replay(graph, std::move(values)), seeds);
  return {capture.finish_closed(those_defined(found), graph.symbols,
                                derivatives_backend(region.backend())),
          defined_among(found)};
}

/// The region takes the inputs, the outputs, and a gradient for each output in `seeded`. It gives
/// the gradients of the inputs in the mask: those of the `active` ones that are reached.
std::shared_ptr<const Derived> backward_part(const Region& region, const Mask& active,
                                             const Mask& seeded) {
  Key key{static_cast<int64_t>(Derivation::Backward)};
  append_list(key, active);
  append_list(key, seeded);
  const auto sweep = [&](const Graph& graph, const auto& values, auto seeds) {
    return pull_back_graph(graph, values, active, seeds);
  };
  return region.derive(key,
                       [&] { return make_sweep(region, /*from_inputs=*/false, seeded, sweep); });
}

/// The region takes the inputs, the outputs, and a tangent for each of the `active` inputs. It
/// gives the tangents of the outputs in the mask: those of the `wanted` ones that are reached.
std::shared_ptr<const Derived> tangent_part(const Region& region, const Mask& active,
                                            const Mask& wanted) {
  Key key{static_cast<int64_t>(Derivation::Tangent)};
  append_list(key, active);
  append_list(key, wanted);
  const auto sweep = [&](const Graph& graph, const auto& values, auto seeds) {
    Tensors tangents = push_forward_graph(graph, values, seeds);
    for (size_t i = 0; i < wanted.size(); ++i) {
      if (!wanted[i]) tangents[i] = {};
    }
    return tangents;
  };
  return region.derive(key,
                       [&] { return make_sweep(region, /*from_inputs=*/true, active, sweep); });
}

Tensors call_part(const Derived& part, const Attributes& original, List operands, List results,
                  List seeds) {
  const Tensors inputs = followed_by(followed_by(operands, results), those_defined(seeds));
  return spread_over(part.mask, call(part.region, inputs, original.sizes));
}

}  // namespace

std::shared_ptr<const Derived> forward_part(const Region& region, const Mask& active) {
  Key key{static_cast<int64_t>(Derivation::Forward)};
  append_list(key, active);
  return region.derive(key, [&] { return make_forward(region, active); });
}

Tensors pull_back_call(const Attributes& call, List operands, List results, const Mask& active,
                       List seeds) {
  if (call.callee->control())
    return pull_back_control(as_repetition(control_of(call)), operands, results, active, seeds);
  return call_part(*backward_part(*region_of(call), active, defined_among(seeds)), call, operands,
                   results, seeds);
}

Tensors push_forward_call(const Attributes& call, List operands, List results, List tangents,
                          const Mask& wanted) {
  if (call.callee->control())
    return push_forward_control(as_repetition(control_of(call)), operands, tangents);
  return call_part(*tangent_part(*region_of(call), defined_among(tangents), wanted), call, operands,
                   results, tangents);
}

bool feeds_another_output(const Region& region, size_t output, const Mask& seeded) {
  if (std::ranges::count(seeded, true) == (seeded[output] ? 1 : 0)) return false;
  const Graph graph = flatten_calls(region.graph());
  Mask source(graph.size());
  source[graph.outputs[output]] = true;
  const Mask fed = spread_activity(graph, std::move(source));
  for (size_t other = 0; other < seeded.size(); ++other) {
    if (other != output && seeded[other] && fed[graph.outputs[other]]) return true;
  }
  return false;
}

}  // namespace gradfuse::detail
