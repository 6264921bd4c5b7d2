#include "autodiff/opaque_rules.h"

#include "autodiff/linearization.h"
#include "ir/passes.h"
#include "runtime/opaque.h"
#include "runtime/trace.h"

namespace gradfuse::detail {
namespace {

using List = std::span<const Tensor>;

const Opaque& function_of(const Control& opaque) {
  return static_cast<const Opaque&>(*opaque.host);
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
    const Tensors results = body(all);
    return NamedTree{{{results.begin(), results.end()}, {}}, {}};
  };
  return {"allow_in_graph", sources, run, {}};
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
  const Opaque& function = function_of(opaque);
  if (function.takes_token()) raise_disabled(function.name());
  const auto gradients = [body = function.body(), active, seeded = defined_among(seeds)](List in) {
    return linearize(body, in.first(active.size()), active)
        .pull_back(spread_over(seeded, in.subspan(active.size())));
  };
  return spread_over(
      active, function.with_body(gradients)->call(followed_by(operands, those_defined(seeds)),
                                                  those_in(active, types_of(operands))));
}

Tensors push_forward_opaque(const Control& opaque, List operands, List tangents) {
  const Opaque& function = function_of(opaque);
  const std::vector<TensorType> types = output_types(opaque.bodies[0]);
  Mask floating;
  for (const TensorType& type : types) floating.push_back(is_floating_point(type.dtype));
  // Most tangents are never used, so a disabled function raises only if this runs.
  const auto results = [function = function.shared_from_this(), active = defined_among(tangents),
                        floating](List in) {
    if (function->takes_token()) raise_disabled(function->name());
    const Tensors all = linearize(function->body(), in.first(active.size()), active)
                            .push_forward(in.subspan(active.size()));
    return followed_by(those_in(floating, all), {});
  };
  return spread_over(
      floating, function.with_body(results)->call(followed_by(operands, those_defined(tangents)),
                                                  those_in(floating, types)));
}

Graph without_effects(const Graph& graph) {
  if (reach_of(graph) != Reach::Effects) return graph;
  return rewrite_nodes(graph, [&](Graph& result, NodeId id, const auto& renamed) {
    Node node = graph[id];
    if (node.prim != Prim::Call || node.attributes().callee->reach() != Reach::Effects)
      return result.add_copy(node, renamed);
    Control control = control_of(node.attributes());
    for (Graph& body : control.bodies) body = without_effects(body);
    if (control.host) {
      const auto repeat = [name = control.host->name(),
                           has_results = control.bodies[0].outputs.size() > 1](List) {
        if (!has_results) return Tensors();
        fail<AutodiffError>(
            "{} is disabled, so it runs once a call, but a derivative would have to compute its "
            "results again. Move it out of the checkpoint, branch or loop",
            name);
      };
      control.host = function_of(control).with_body(repeat, /*takes_token=*/true);
    }
    node.held_attributes = std::make_shared<const Attributes>(call_of(std::move(control)));
    return result.add_copy(node, renamed);
  });
}

}  // namespace gradfuse::detail
