#include "codegen/lower/steady.h"

#include <algorithm>

#include "ir/passes.h"

namespace gradfuse::detail::codegen {
namespace {

/// As many as the channels of a wide layer.
constexpr int64_t most_small_elements = 4096;

bool is_large(const Node& node) { return hint(node.type().numel()) > most_small_elements; }

bool takes_weights(Prim prim) {
  return prim == Prim::Contract || prim == Prim::Convolve || prim == Prim::Solve || prim == Prim::SolveLower;
}

}  // namespace

bool is_widening(const Graph& graph, const Node& node) {
  if (node.prim != Prim::Cast) return false;
  const DType from = graph[node.operands[0]].type().dtype, to = node.type().dtype;
  return from != bool_ && itemsize(from) <= 2 && (to == float32 || (to == int32 && is_integer(from)));
}

std::vector<Steadiness> find_steady_nodes(const Graph& graph, std::span<const size_t> steady) {
  std::vector<Steadiness> found(graph.size());
  if (steady.empty()) return found;
  // A node is fixed if it never changes, and narrow if it also widens large weights.
  std::vector<bool> is_fixed(graph.size()), is_narrow(graph.size()), is_wanted(graph.size());
  for (const size_t input : steady) is_fixed[graph.inputs()[input]] = true;
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    if (node.prim == Prim::Input || node.prim == Prim::Call || can_raise(node) || has_symbols(node.attributes()))
      continue;
    is_fixed[id] = std::ranges::all_of(node.operands, [&](NodeId x) { return is_fixed[x]; }) &&
                   std::ranges::none_of(node.type().shape, &Dim::is_symbolic);
    is_narrow[id] = is_large(node) && (is_widening(graph, node) ||
                                       std::ranges::any_of(node.operands, [&](NodeId x) { return is_narrow[x]; }));
  }
  for (NodeId id = graph.size(); id-- > 0;) {
    const Node& node = graph[id];
    const bool has_weights = takes_weights(node.prim) && !is_fixed[id];
    if (has_weights && is_fixed[node.operands[1]]) found[id] = Steadiness::Weights;
    if (is_fixed[id] && is_wanted[id] && !is_narrow[id]) found[id] = Steadiness::Value;
    for (const NodeId operand : node.operands) {
      if (has_weights || (is_fixed[id] ? is_wanted[id] : !is_large(graph[operand]))) is_wanted[operand] = true;
    }
  }
  return found;
}

}  // namespace gradfuse::detail::codegen
