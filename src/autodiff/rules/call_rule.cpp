#include "autodiff/rules/call_rule.h"

#include <algorithm>

#include "autodiff/rules/control_rules.h"
#include "autodiff/rules/opaque_rules.h"
#include "autodiff/rules/rules.h"
#include "autodiff/rules/saved_values.h"
#include "autodiff/rules/tangents.h"
#include "autodiff/sweep.h"
#include "ir/passes.h"
#include "runtime/capture/capture.h"
#include "runtime/capture/functions.h"
#include "runtime/dispatch/apply.h"

namespace gradfuse::detail {
namespace {

using List = std::span<const Tensor>;

Derived make_forward(const Region& region, const Mask& active_inputs) {
  Graph graph = with_stacked_values(flatten_calls(region.graph()), active_inputs);
  const Mask active = active_nodes(graph, active_inputs);
  Derived forward;
  for (const NodeId output : graph.outputs) forward.mask.push_back(active[output]);
  // A named composite saves nothing. Its derivative computes again what it needs, and that work can
  // be merged with the forward pass once a backend has decomposed both.
  if (region.composite()) return forward;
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

/// Makes the region for a derivative in either mode. It captures the whole forward pass again, but
/// takes the outputs as further inputs. Whatever the rules do not use is dead code, so only the
/// necessary recomputation remains. `seeded` says which inputs get a tangent if `from_inputs` is
/// set, or else which outputs get a gradient.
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
  std::optional<NamedComposite> composite;
  if (const NamedComposite* own = region.composite()) {
    composite = {own->name, own->settings, own->input_count, /*is_derivative=*/true};
    if (!from_inputs && !own->is_derivative) composite->gradients = defined_among(found);
  }
  return {capture.finish_closed(those_defined(found), graph.symbols,
                                derivatives_backend(region.backend()),
                                composite ? &*composite : nullptr),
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

Tensors call_part(const Derived& part, const attr::Call& original, List operands, List results,
                  List seeds) {
  const Tensors inputs = followed_by(followed_by(operands, results), those_defined(seeds));
  return spread_over(part.mask, call(part.region, inputs, original.sizes));
}

Tensors pull_back_primitive(const Node& node, List operands, List results, const Mask& active,
                            List seeds) {
  RuleInput in{{},     {operands.begin(), operands.end()}, {}, {}, node.attributes(), 0, seeds,
               results};
  Tensors gradients;
  for (; in.position < operands.size(); ++in.position) {
    const Rule* rule = active[in.position] ? find_rule(node.prim, in.position) : nullptr;
    in.type = type_of(operands[in.position]);
    gradients.push_back(rule ? rule->gradient(in) : Tensor());
  }
  return gradients;
}

}  // namespace

std::shared_ptr<const Derived> forward_part(const Region& region, const Mask& active) {
  Key key{static_cast<int64_t>(Derivation::Forward)};
  append_list(key, active);
  return region.derive(key, [&] { return make_forward(region, active); });
}

Tensors pull_back_several(const Node& node, List operands, List results, const Mask& active,
                          List seeds) {
  if (node.prim != Prim::Call) return pull_back_primitive(node, operands, results, active, seeds);
  const auto& call = node.as<attr::Call>();
  if (call.callee->control())
    return pull_back_control(as_repetition(control_of(call)), operands, results, active, seeds);
  return call_part(*backward_part(*region_of(call), active, defined_among(seeds)), call, operands,
                   results, seeds);
}

Tensors push_forward_several(const Node& node, List operands, List results, List tangents,
                             const Mask& wanted) {
  if (node.prim != Prim::Call) return tangents_of_several(node, operands, results, tangents);
  const auto& call = node.as<attr::Call>();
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
