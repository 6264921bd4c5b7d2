#include "autodiff/sweep.h"

#include "autodiff/rules.h"
#include "runtime/apply.h"

namespace gradfuse::detail {

bool has_active_operand(const Node& node, const std::vector<bool>& active) {
  const bool is_call = node.prim == Prim::Call || node.prim == Prim::Result;
  for (size_t i = 0; i < node.operands.size(); ++i) {
    if (active[node.operands[i]] && (is_call || find_rule(node.prim, i))) {
      return is_floating_point(node.type.dtype);
    }
  }
  return false;
}

void accumulate(Tensor& total, const Tensor& gradient) {
  total = total.defined() ? apply(Prim::Add, {total, gradient}) : gradient;
}

void pull_back_node(const Graph& graph, NodeId id, const std::vector<Tensor>& values,
                    const std::vector<bool>& active, std::vector<Tensor>& gradients) {
  const Prim prim = graph[id].prim;
  const NodeIds operands = graph[id].operands;
  RuleInput input{gradients[id], {}, values[id], {}, graph[id].attributes()};
  for (const NodeId operand : operands) input.operands.push_back(values[operand]);
  for (size_t i = 0; i < operands.size(); ++i) {
    const Rule* rule = find_rule(prim, i);
    if (!rule || !active[operands[i]]) continue;
    input.type = graph[operands[i]].type;
    input.position = i;
    accumulate(gradients[operands[i]], rule->gradient(input));
  }
}

}  // namespace gradfuse::detail
