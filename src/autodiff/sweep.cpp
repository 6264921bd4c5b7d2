#include "autodiff/sweep.h"

#include <algorithm>

#include "autodiff/rules/call_rule.h"
#include "autodiff/rules/fused_rules.h"
#include "autodiff/rules/rules.h"
#include "autodiff/rules/tangents.h"
#include "runtime/dispatch/apply.h"
#include "runtime/dispatch/values.h"

namespace gradfuse::detail {

namespace {

Tensors of_operands(const Node& node, const std::vector<Tensor>& by_node) {
  Tensors found;
  for (const NodeId operand : node.operands) found.push_back(by_node[operand]);
  return found;
}

std::span<const Tensor> of_results(const Graph& graph, NodeId call,
                                   const std::vector<Tensor>& by_node) {
  return std::span(by_node).subspan(call + 1, graph[call].result_count());
}

bool any_defined(std::span<const Tensor> tensors) {
  return std::ranges::any_of(tensors, &Tensor::defined);
}

}  // namespace

void accumulate(Tensor& total, const Tensor& gradient) {
  total = total.defined() ? apply(Prim::Add, {total, gradient}) : gradient;
}

Origin backward_origin(const Node& node) {
  if (node.origin.operation) return {node.origin.operation, node.origin.where, true};
  return node.prim == Prim::Call ? Origin{"call", current_origin().where, true} : current_origin();
}

void pull_back_node(const Graph& graph, NodeId id, const std::vector<Tensor>& values,
                    const std::vector<bool>& active, std::vector<Tensor>& gradients,
                    PartialGradients& partial) {
  if (has_active_operand(graph[id], active) && partial.defer(graph, id, values, gradients[id]))
    return;
  const OriginScope scope(backward_origin(graph[id]));
  if (pull_back_fused(graph, id, values, active, gradients)) return;
  const Prim prim = graph[id].prim;
  const NodeIds operands = graph[id].operands;
  RuleInput input{gradients[id], {}, values[id], {}, graph[id].attributes()};
  for (const NodeId operand : operands) input.operands.push_back(values[operand]);
  for (size_t i = 0; i < operands.size(); ++i) {
    if (prim == Prim::Concat && i > 0)
      input.start += input.attributes.as<attr::Concat>().lengths[i - 1];
    const Rule* rule = find_rule(prim, i);
    if (!rule || !active[operands[i]]) continue;
    input.type = graph[operands[i]].type();
    input.position = i;
    accumulate(gradients[operands[i]], rule->gradient(input));
  }
}

Mask defined_among(std::span<const Tensor> tensors) {
  Mask mask;
  for (const Tensor& tensor : tensors) mask.push_back(tensor.defined());
  return mask;
}

Tensors those_defined(std::span<const Tensor> tensors) {
  Tensors found;
  for (const Tensor& tensor : tensors) {
    if (tensor.defined()) found.push_back(tensor);
  }
  return found;
}

Tensors spread_over(const Mask& mask, std::span<const Tensor> values) {
  Tensors all;
  auto next = values.begin();
  for (const bool present : mask) all.push_back(present ? *next++ : Tensor());
  return all;
}

Tensor or_zeros(const Tensor& x, const TensorType& type) {
  return x.defined() ? x : constant(type, false);
}

Tensors pull_back_graph(const Graph& graph, const std::vector<Tensor>& values,
                        const Mask& active_inputs, std::span<const Tensor> seeds) {
  const Mask active = active_nodes(graph, active_inputs);
  std::vector<Tensor> gradients(graph.size());
  PartialGradients partial;
  for (size_t i = 0; i < seeds.size(); ++i) {
    if (seeds[i].defined() && active[graph.outputs[i]])
      accumulate(gradients[graph.outputs[i]], seeds[i]);
  }
  for (NodeId id = graph.size(); id-- > 0;) {
    const Node& node = graph[id];
    partial.settle(id, node.type(), gradients[id]);
    if (gradients[id].defined() && node.prim != Prim::Result)
      pull_back_node(graph, id, values, active, gradients, partial);
    if (!has_several_results(node.prim) || !any_defined(of_results(graph, id, gradients))) continue;
    const Control* control = node.callee() ? node.callee()->control() : nullptr;
    Mask operands = control
                        ? reached_inputs(*control, defined_among(of_results(graph, id, gradients)))
                        : Mask(node.operands.size(), true);
    for (size_t i = 0; i < operands.size(); ++i)
      operands[i] = operands[i] && active[node.operands[i]];
    const OriginScope scope(backward_origin(node));
    const Tensors found =
        pull_back_several(node, of_operands(node, values), of_results(graph, id, values), operands,
                          of_results(graph, id, gradients));
    for (size_t i = 0; i < found.size(); ++i) {
      if (operands[i] && found[i].defined()) accumulate(gradients[node.operands[i]], found[i]);
    }
  }
  Tensors results;
  for (const NodeId id : graph.inputs()) results.push_back(gradients[id]);
  return results;
}

Tensors push_forward_graph(const Graph& graph, const std::vector<Tensor>& values,
                           std::span<const Tensor> tangents) {
  std::vector<Tensor> found(graph.size());
  for (size_t i = 0; i < tangents.size(); ++i) found[graph.inputs()[i]] = tangents[i];
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    const Tensors given = of_operands(node, found);
    if (node.prim == Prim::Result || !any_defined(given)) continue;
    if (has_several_results(node.prim)) {
      const std::span<const Tensor> results = of_results(graph, id, values);
      std::ranges::move(push_forward_several(node, of_operands(node, values), results, given,
                                             Mask(results.size(), true)),
                        found.begin() + id + 1);
    } else {
      found[id] = tangent_of(graph, id, values, given);
    }
  }
  Tensors results;
  for (const NodeId id : graph.outputs) results.push_back(found[id]);
  return results;
}

}  // namespace gradfuse::detail
