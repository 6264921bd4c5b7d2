#include <algorithm>

#include "ir/graph.h"

namespace gradfuse::detail {
namespace {

int64_t count_all(const Graph& graph, const Substitution& sizes) {
  int64_t total = 0;
  for (NodeId id = 0; id < graph.size(); ++id) total += count_operations(graph, id, sizes);
  return total;
}

int64_t count_call(const attr::Call& call, const Substitution& sizes) {
  const Substitution inner(call.callee->graph().symbols, sizes(call.sizes));
  const Control* control = call.callee->control();
  if (!control) return count_all(call.callee->graph(), inner);
  const int64_t first = count_all(control->bodies[0], inner);
  if (control->kind == Control::Kind::Cond)
    return std::max(first, count_all(control->bodies[1], inner));
  return control->kind == Control::Kind::Scan ? first * hint(inner(control->length)) : first;
}

}  // namespace

int64_t count_operations(const Graph& graph, NodeId id, const Substitution& sizes) {
  const Node& node = graph[id];
  const auto shape = [&](size_t operand) {
    return concrete(sizes(graph[node.operands[operand]].type().shape));
  };
  const int64_t results = hint(sizes(node.type().numel()));
  if (is_elementwise(node.prim)) return results;
  if (info(node.prim).is_lowered) return 0;
  using enum StructuredPrim;
  switch (static_cast<StructuredPrim>(node.prim)) {
    case Input:
    case Constant:
    case Size:
    case Iota:
    case Alias:
    case Detach:
    case Reassigned:
    case Contiguous:
    case Expand:
    case Permute:
    case Reshape:
    case Slice:
    case Flip:
    case Window:
    case Gather:
    case Scatter:
    case Concat:
    case ArgSort:
    case Barrier:
    case Result: break;
    case Sum:
    case Max:
    case Min:
    case FirstMax:
    case Prod:
    case OverlapAdd:
    case CumSum: return hint(product(shape(0)));
    case Contract: return 2 * results * hint(shape(0).back());
    case Convolve: {
      const Shape weight = shape(1);
      return 2 * results * hint(product(std::span(weight).subspan(2)));
    }
    case ScatterAdd: return hint(product(shape(2)));
    case Recurrence: return 2 * results;
    case Cholesky: return hint(product(shape(0)) * shape(0).back()) / 3;
    case Lu: return hint(product(shape(0)) * shape(0).back()) / 3 * 2;
    case Solve: return 2 * results * hint(shape(0).back());
    case SolveLower: return results * hint(shape(0).back());
    case LogDet: return hint(product(shape(2)));
    case Call: return count_call(node.as<attr::Call>(), sizes);
  }
  return 0;
}

}  // namespace gradfuse::detail
