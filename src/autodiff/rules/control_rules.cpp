#include "autodiff/rules/control_rules.h"

#include <algorithm>

#include "autodiff/rules/implicit_rule.h"
#include "autodiff/rules/lanes.h"
#include "autodiff/rules/linearity.h"
#include "autodiff/rules/opaque_rules.h"
#include "autodiff/rules/saved_values.h"
#include "autodiff/rules/tangent_gradients.h"
#include "ir/passes.h"
#include "runtime/capture/functions.h"
#include "runtime/dispatch/apply.h"

namespace gradfuse::detail {
namespace {

using List = std::span<const Tensor>;

/// A branch of the same kind, whose bodies compute the forward pass again. It takes only the
/// operands and the results that those read, since the forward pass has kept no others.
Tensors pull_back_branch(const Control& branch, List operands, List results, const Mask& active,
                         List seeds) {
  const ValuesRead read = values_read(branch, active);
  Tensors given = followed_by(followed_by(operands, results), seeds);
  for (size_t i = 0; i < operands.size() + results.size(); ++i) {
    if (!(i < operands.size() ? read.operands[i] : read.results[i - operands.size()]))
      given[i] = {};
  }
  const Tensors inputs = those_defined(given);
  Control backward = branch;
  for (Graph& body : backward.bodies) {
    const Graph graph = with_stacked_values(body, active);
    body = capture_graph(types_of(inputs), [&](List in) {
      const Tensors all = spread_over(defined_among(given), in);
      std::vector<Tensor> values(graph.size());
      for (size_t i = 0; i < operands.size(); ++i)
        values[graph.inputs()[i]] = or_zeros(all[i], type_of(operands[i]));
      for (size_t i = 0; i < results.size(); ++i) {
        if (read.results[i] && is_lookup(graph, graph.outputs[i]))
          values[graph.outputs[i]] = all[operands.size() + i];
      }
      const Tensors found = pull_back_graph(graph, replay(graph, std::move(values)), active,
                                            List(all).last(seeds.size()));
      Tensors gradients;
      for (size_t i = 0; i < found.size(); ++i) {
        if (active[i]) gradients.push_back(or_zeros(found[i], type_of(operands[i])));
      }
      return gradients;
    });
  }
  return spread_over(active, call_control(std::move(backward), inputs));
}

/// The gradient is a checkpoint again, so that a derivative of it can refine the steps further.
/// It has no barrier, so the compiler makes one loop of the forward pass and its repetition.
Tensors pull_back_refinable(Control control, List operands, Mask active, List seeds) {
  const Mask seeded = defined_among(seeds), reached = reached_inputs(control, seeded);
  for (size_t i = 0; i < active.size(); ++i) active[i] = active[i] && reached[i];
  const bool by_tangents = std::exchange(control.prefers_tangents, false);
  const auto backward = [active, seeded, by_tangents](const Graph& body) {
    return gradient_graph(body, active, seeded, [&](List inputs, List given) {
      const auto found =
          by_tangents ? pull_back_by_tangents(body, inputs, active, given) : std::nullopt;
      return found ? *found : run_and_pull_back(body, inputs, active, given);
    });
  };
  control.transform_bodies(backward, /*derivatives=*/1);
  const Tensors inputs = followed_by(operands, those_defined(seeds));
  return spread_over(active, call_control(std::move(control), inputs));
}

Tensors pull_back_checkpoint(const Control& control, List operands, const Mask& active,
                             List seeds) {
  if (control.refined) return pull_back_refinable(control, operands, active, seeds);
  if (const auto found =
          control.per_example ? pull_back_lanes(control, operands, active, seeds) : std::nullopt)
    return *found;
  Tensors again;
  for (const Tensor& operand : operands) again.push_back(apply(Prim::Barrier, {operand}));
  return run_and_pull_back(control.bodies[0], again, active, seeds);
}

/// Applies a custom rule to `linear`, which holds the tangents or the gradients. With `transposes`
/// it applies the rule's transpose, so that a rule written for one mode serves the other.
Tensors apply_custom(const Control& custom, List operands, const Mask& active, List linear,
                     bool transposes) {
  const char* name = custom.kind == Control::Kind::CustomJvp ? "custom_jvp" : "custom_vjp";
  for (size_t i = 0; i < custom.constants; ++i) {
    if (!active[i]) continue;
    fail<AutodiffError>(
        "a {} function has no derivative for what it closes over, but one is needed for a {}. Pass "
        "that as an argument",
        name, type_of(operands[i]));
  }
  if (custom.bodies.size() == 1)
    fail<AutodiffError>(
        "custom rules nest up to the fourth level, as in a fourth derivative of a rule that calls "
        "its own function, but a {} rule is needed at the fifth",
        name);
  const Graph& rule = custom.bodies[1];
  Tensors inputs(operands.begin(), operands.end());
  Mask varying(operands.size());
  for (size_t i = operands.size(); i < rule.inputs().size(); ++i) {
    const TensorType& type = rule[rule.inputs()[i]].type();
    inputs.push_back(or_zeros(transposes ? Tensor() : linear[i - operands.size()], type));
    varying.push_back(is_inexact(type.dtype));
  }
  if (!transposes) return evaluate(rule, inputs);
  if (!is_linear(rule, varying))
    fail<AutodiffError>("a {} rule serves the other mode only if it is linear, but this one is not",
                        name);
  const Tensors found = run_and_pull_back(rule, inputs, varying, linear);
  return {found.begin() + operands.size(), found.end()};
}

/// The forward-mode form of a control. Each input and output that is set in its mask is followed by
/// its tangent.
Control with_tangents(const Control& control, const Mask& inputs, const Mask& outputs) {
  const auto pairs_among = [&](size_t count) {
    return count + static_cast<size_t>(std::count(
                       inputs.begin(), inputs.begin() + static_cast<ptrdiff_t>(count), true));
  };
  Control joint = control;
  joint.per_example = nullptr;
  joint.constants = pairs_among(control.constants);
  joint.carries = pairs_among(control.constants + control.carries) - joint.constants;
  const auto with_pairs = [inputs, outputs](const Graph& body) {
    std::vector<TensorType> types;
    for (size_t i = 0; i < inputs.size(); ++i)
      types.insert(types.end(), inputs[i] ? 2 : 1, body[body.inputs()[i]].type());
    return capture_graph(types, [&](List in) {
      Tensors primals;
      Tensors tangents;
      auto next = in.begin();
      for (const bool paired : inputs) {
        primals.push_back(*next++);
        tangents.push_back(paired ? *next++ : Tensor());
      }
      const std::vector<Tensor> values = node_values(body, primals);
      const Tensors found = push_forward_graph(body, values, tangents);
      Tensors results;
      for (size_t i = 0; i < outputs.size(); ++i) {
        results.push_back(values[body.outputs[i]]);
        if (outputs[i]) results.push_back(or_zeros(found[i], body[body.outputs[i]].type()));
      }
      return results;
    });
  };
  joint.transform_bodies(with_pairs, /*derivatives=*/1);
  return joint;
}

}  // namespace

Tensors run_and_pull_back(const Graph& body, List inputs, const Mask& active, List seeds) {
  const Graph graph = with_stacked_values(body, active);
  return pull_back_graph(graph, node_values(graph, inputs), active, seeds);
}

Graph gradient_graph(const Graph& body, const Mask& active, const Mask& seeded,
                     FunctionRef<Tensors(List inputs, List seeds)> pull_back) {
  std::vector<TensorType> types = input_types(body);
  for (size_t i = 0; i < seeded.size(); ++i) {
    if (seeded[i]) types.push_back(body[body.outputs[i]].type());
  }
  return capture_graph(types, [&](List in) {
    const Tensors found =
        pull_back(in.first(active.size()), spread_over(seeded, in.subspan(active.size())));
    Tensors gradients;
    for (size_t i = 0; i < found.size(); ++i) {
      if (active[i]) gradients.push_back(or_zeros(found[i], types[i]));
    }
    return gradients;
  });
}

Tensors repeat_with_tangents(const Graph& body, List in, const Mask& given) {
  const Graph again = as_repetition(body);
  return push_forward_graph(again, node_values(again, in.first(given.size())),
                            spread_over(given, in.subspan(given.size())));
}

Tensors pull_back_control(const Control& control, List operands, List results, const Mask& active,
                          List seeds) {
  switch (control.kind) {
    case Control::Kind::Scan: return pull_back_scan(control, operands, results, active, seeds);
    case Control::Kind::While: return pull_back_while(control, operands, results, active, seeds);
    case Control::Kind::Cond:
    case Control::Kind::Sized: return pull_back_branch(control, operands, results, active, seeds);
    case Control::Kind::Opaque: return pull_back_opaque(control, operands, active, seeds);
    case Control::Kind::Implicit: return pull_back_root(control, operands, active, seeds);
    case Control::Kind::Checkpoint: return pull_back_checkpoint(control, operands, active, seeds);
    default: {
      Tensors none;
      none.resize(control.constants);
      return followed_by(none, apply_custom(control, operands, active, seeds,
                                            control.kind == Control::Kind::CustomJvp));
    }
  }
}

Tensors push_forward_control(const Control& control, List operands, List tangents) {
  if (control.host) return push_forward_opaque(control, operands, tangents);
  if (const auto found =
          control.per_example ? push_forward_lanes(control, operands, tangents) : std::nullopt)
    return *found;
  if (control.kind == Control::Kind::Implicit)
    return push_forward_root(control, operands, tangents);
  const Graph& body = control.bodies[0];
  Mask outputs;
  for (const NodeId id : body.outputs) outputs.push_back(is_inexact(body[id].type().dtype));
  if (control.kind >= Control::Kind::CustomJvp) {
    Tensors found =
        apply_custom(control, operands, defined_among(tangents),
                     tangents.subspan(control.constants), control.kind == Control::Kind::CustomVjp);
    for (size_t i = 0; i < found.size(); ++i) {
      if (!outputs[i]) found[i] = {};
    }
    return found;
  }

  const Mask inputs = over_all_steps(control, defined_among(tangents), active_nodes);
  outputs = active_outputs(control, inputs);
  Tensors pairs;
  for (size_t i = 0; i < operands.size(); ++i) {
    pairs.push_back(operands[i]);
    if (inputs[i]) pairs.push_back(or_zeros(tangents[i], type_of(operands[i])));
  }
  const Tensors results = call_control(with_tangents(control, inputs, outputs), pairs);
  Tensors found;
  const Tensor* next = results.begin();
  for (const bool paired : outputs) {
    ++next;
    found.push_back(paired ? *next++ : Tensor());
  }
  return found;
}

}  // namespace gradfuse::detail
