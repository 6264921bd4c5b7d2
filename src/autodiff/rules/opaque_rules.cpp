#include "autodiff/rules/opaque_rules.h"

#include "autodiff/linearization.h"
#include "ir/passes.h"
#include "runtime/capture/functions.h"
#include "runtime/opaque/opaque.h"
#include "runtime/opaque/value_reads.h"

namespace gradfuse::detail {
namespace {

using List = std::span<const Tensor>;

std::string spell_mask(const Mask& mask) {
  std::string text;
  for (const bool bit : mask) text += bit ? '1' : '0';
  return text;
}

[[noreturn]] void raise_disabled(const std::string& name) {
  fail<AutodiffError>(
      "{} is disabled, so it has no derivative, but one is needed. Detach its arguments, or mark "
      "it with allow_in_graph",
      name);
}

/// Runs `body` on a tape that follows the `active` inputs.
Linearization linearize(const Opaque::Body& body, List inputs, const Mask& active) {
  NamedTree sources;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (active[i]) sources.flat.leaves.emplace_back(inputs[i]);
  }
  const auto run = [&](const tree::Flat& followed) {
    Tensors all(inputs.begin(), inputs.end());
    auto next = followed.leaves.begin();
    for (size_t i = 0; i < all.size(); ++i) {
      if (active[i]) all[i] = next++->value();
    }
    const Tensors results = run_noting_value_reads("an opaque function", [&] { return body(all); });
    return NamedTree{{{results.begin(), results.end()}, {}}, {}};
  };
  return {"allow_in_graph", sources, run, {}};
}

std::shared_ptr<const Opaque> repetition_of(const Opaque& function, size_t outputs) {
  if (!function.gives_token()) return function.for_derivative("again", function.body());
  const auto skip = [name = function.name(), outputs](List) {
    if (outputs == 1) return Tensors();
    fail<AutodiffError>(
        "{} is disabled, so it runs once a call, but a derivative would have to compute its "
        "results again. Move it out of the checkpoint, branch or loop",
        name);
  };
  return function.for_derivative("skipped", skip, /*gives_token=*/true);
}

template <class List>
auto those_in(const Mask& mask, const List& all) {
  std::vector<typename List::value_type> some;
  for (size_t i = 0; i < mask.size(); ++i) {
    if (mask[i]) some.push_back(all[i]);
  }
  return some;
}

}  // namespace

Tensors pull_back_opaque(const Control& opaque, List operands, const Mask& active, List seeds) {
  const Opaque& function = opaque_of(opaque);
  if (function.gives_token()) raise_disabled(function.name());
  const List own = operands.first(operands.size() - 1);
  const auto gradients = [body = function.body(), count = own.size(), active,
                          seeded = defined_among(seeds)](List in) {
    return linearize(body, in.first(count), active)
        .pull_back(spread_over(seeded, in.subspan(count)));
  };
  const std::string derivation =
      fmt::format("reverse {} {}", spell_mask(active), spell_mask(defined_among(seeds)));
  return spread_over(active, function.for_derivative(derivation, gradients)
                                 ->call(followed_by(own, those_defined(seeds)),
                                        those_in(active, types_of(operands)), operands.back()));
}

Tensors push_forward_opaque(const Control& opaque, List operands, List tangents) {
  const Opaque& function = opaque_of(opaque);
  const List own = operands.first(operands.size() - 1);
  const std::vector<TensorType> types = output_types(opaque.bodies[0]);
  Mask floating;
  for (const TensorType& type : types) floating.push_back(is_inexact(type.dtype));
  // Most tangents are never used, so a disabled function raises only if this runs.
  const auto results = [function = function.shared_from_this(), count = own.size(),
                        active = defined_among(tangents), floating](List in) {
    if (function->gives_token()) raise_disabled(function->name());
    const Tensors all =
        linearize(function->body(), in.first(count), active).push_forward(in.subspan(count));
    return followed_by(those_in(floating, all), {});
  };
  const std::string derivation = "forward " + spell_mask(defined_among(tangents));
  return spread_over(floating, function.for_derivative(derivation, results)
                                   ->call(followed_by(own, those_defined(tangents)),
                                          those_in(floating, types), operands.back()));
}

Graph for_recomputation(const Graph& graph) {
  if (host_calls_in(graph) == HostCalls::None) return graph;
  return rewrite_nodes(graph, [&](Graph& result, NodeId id, const auto& renamed) {
    Node node = graph[id];
    const Subgraph* callee = node.callee();
    if (!callee || !callee->control() || callee->host_calls() == HostCalls::None)
      return result.add_copy(node, renamed);
    Control control = control_of(node.as<attr::Call>());
    for (Graph& body : control.bodies) body = for_recomputation(body);
    if (control.host)
      control.host = repetition_of(opaque_of(control), control.bodies[0].outputs.size());
    node.held_attributes = std::make_shared<const Attributes>(call_of(std::move(control)));
    return result.add_copy(node, renamed);
  });
}

}  // namespace gradfuse::detail
