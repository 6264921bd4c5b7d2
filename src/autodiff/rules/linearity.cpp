#include "autodiff/rules/linearity.h"

#include <algorithm>

#include "autodiff/rules/rules.h"
#include "core/number.h"
#include "ir/passes.h"

namespace gradfuse::detail {
namespace {

/// How a value depends on the chosen inputs: it is zero, independent of them, linear in them with
/// no constant term, or anything else. The bitwise or of two degrees is the degree of their sum.
enum Degree : uint8_t { Zero = 0, Fixed = 1, Proportional = 2, Other = 3 };
using Degrees = std::vector<Degree>;

Degree either(Degree a, Degree b) { return static_cast<Degree>(a | b); }

Degrees of_outputs(const Graph& graph, const Degrees& inputs);

/// Whether a primitive is linear in one operand, while the other stays fixed.
bool is_linear_in(Prim prim, size_t operand) {
  const Linear linear = rules_of(prim).linear;
  return linear == Linear::InEach || linear == (operand == 0 ? Linear::InFirst : Linear::InSecond);
}

Degree of_primitive(const Node& node, const Degrees& operands) {
  if (node.prim == Prim::Constant)
    return to_double(node.as<attr::Constant>().value) == 0 ? Zero : Fixed;
  const auto varies = [](Degree degree) { return degree >= Proportional; };
  const Degree otherwise = std::ranges::any_of(operands, varies) ? Other : Fixed;
  if (!is_inexact(node.type().dtype)) return otherwise;
  if (rules_of(node.prim).linear == Linear::InAllTogether) {
    Degree sum = Zero;
    for (size_t i = 0; i < operands.size(); ++i) {
      if (i == 0 ? node.prim != Prim::Where : find_rule(node.prim, i) != nullptr) {
        sum = either(sum, operands[i]);
      } else if (varies(operands[i])) {
        return Other;
      }
    }
    return sum;
  }
  for (size_t i = 0; i < std::min<size_t>(operands.size(), 2); ++i) {
    if (is_linear_in(node.prim, i) &&
        (operands[i] == Zero || (operands[i] == Proportional && !varies(operands[1 - i]))))
      return operands[i];
  }
  return otherwise;
}

Degrees of_call(const Subgraph& callee, Degrees inputs) {
  const Control* control = callee.control();
  if (!control) return of_outputs(flatten_calls(callee.graph()), inputs);
  Degrees outputs(callee.graph().outputs.size(), Zero);
  const bool chooses = control->kind == Control::Kind::Cond;
  if (control->host) {
    std::ranges::fill(outputs, std::ranges::max(inputs) >= Proportional ? Other : Fixed);
    return outputs;
  }
  for (Degrees before; std::exchange(before, inputs) != inputs;) {
    for (const Graph& body : std::span(control->bodies).first(chooses ? 2 : 1))
      std::ranges::transform(outputs, of_outputs(body, inputs), outputs.begin(), either);
    for (size_t i = 0; i < control->carries; ++i)
      inputs[control->constants + i] = outputs[i] =
          either(outputs[i], inputs[control->constants + i]);
  }
  if ((chooses || control->kind == Control::Kind::While) &&
      inputs[control->constants] >= Proportional)
    std::ranges::fill(outputs, Other);
  return outputs;
}

Degrees of_outputs(const Graph& graph, const Degrees& inputs) {
  Degrees nodes(graph.size());
  for (size_t i = 0; i < inputs.size(); ++i) nodes[graph.inputs()[i]] = inputs[i];
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    Degrees operands;
    for (const NodeId operand : node.operands) operands.push_back(nodes[operand]);
    if (node.prim == Prim::Call) {
      const Subgraph& callee = *node.callee();
      std::ranges::copy(operands.empty() ? Degrees(callee.graph().outputs.size(), Fixed)
                                         : of_call(callee, operands),
                        nodes.begin() + id + 1);
    } else if (node.prim != Prim::Input && node.prim != Prim::Result) {
      const NodeId first = has_several_results(node.prim) ? id + 1 : id;
      std::fill_n(nodes.begin() + first, node.result_count(), of_primitive(node, operands));
    }
  }
  Degrees outputs;
  for (const NodeId id : graph.outputs) outputs.push_back(nodes[id]);
  return outputs;
}

}  // namespace

bool is_linear(const Graph& graph, const Mask& inputs) {
  Degrees given;
  for (const bool chosen : inputs) given.push_back(chosen ? Proportional : Fixed);
  const Degrees found = of_outputs(graph, given);
  for (size_t i = 0; i < found.size(); ++i) {
    if (is_inexact(graph[graph.outputs[i]].type().dtype) && (found[i] & Fixed) != 0) return false;
  }
  return true;
}

}  // namespace gradfuse::detail
