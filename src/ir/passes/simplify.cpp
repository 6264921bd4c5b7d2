#include <algorithm>
#include <optional>
#include <unordered_map>

#include "core/number.h"
#include "core/support/hash.h"
#include "ir/constants.h"
#include "ir/passes.h"

namespace gradfuse::detail {
namespace {

/// Adds nodes to a graph in their simplest form, and each only once.
class Simplifier {
 public:
  explicit Simplifier(Graph& graph) : graph_(graph) {}

  NodeId add(Prim prim, const NodeIds& operands, const Attributes& attributes,
             const Origin& origin) {
    if (prim == Prim::Input) return graph_.add(prim, {}, attributes);
    if (std::optional<NodeId> folded = fold(prim, operands, attributes, origin)) return *folded;

    const FlatAttributes flat = as_lists(attributes);
    Key key{static_cast<int64_t>(prim), flat.value ? bits_of(*flat.value) : 0};
    append_list(key, operands);
    append_list(key, flat.integers);
    for (const Dim& size : flat.sizes) key.push_back(hint(size));
    std::vector<NodeId>& similar = known_[key];
    for (const NodeId id : similar) {
      if (same(graph_[id].attributes(), attributes)) return id;
    }
    return similar.emplace_back(graph_.add(prim, operands, attributes, origin));
  }

 private:
  bool is_one(NodeId id) const {
    return graph_[id].prim == Prim::Constant &&
           to_double(graph_[id].as<attr::Constant>().value) == 1;
  }

  bool is_positive_zero(NodeId id) const {
    return graph_[id].prim == Prim::Constant && bits_of(graph_[id].as<attr::Constant>().value) == 0;
  }

  std::optional<NodeId> fold_elementwise(Prim prim, const NodeIds& operands, const Origin& origin) {
    const auto constant = [&](NodeId id) { return graph_[id].attributes().find<attr::Constant>(); };
    const attr::Constant* a = constant(operands[0]);
    const attr::Constant* b = constant(operands.back());
    if (prim == Prim::Where && operands[1] == operands[2]) return operands[1];
    if (!a) return std::nullopt;
    const Number first = convert(a->value, a->dtype);
    if (prim == Prim::Where) return operands[std::get<bool>(first) ? 1 : 2];
    if (prim == Prim::And) return operands[std::get<bool>(first) ? 1 : 0];
    const std::optional<Number> value =
        b ? fold_constants(prim, a->dtype, first, convert(b->value, b->dtype)) : std::nullopt;
    if (!value) return std::nullopt;
    const TensorType type = graph_.infer(prim, operands, {});
    return add(Prim::Constant, {},
               attr::Constant{type.dtype, type.shape, convert(*value, type.dtype)}, origin);
  }

  std::optional<NodeId> without_empty_parts(const NodeIds& operands, const attr::Concat& concat,
                                            const Origin& origin) {
    NodeIds parts;
    attr::Concat rest{concat.axis, {}};
    for (size_t i = 0; i < operands.size(); ++i) {
      if (is(concat.lengths[i], 0)) continue;
      parts.push_back(operands[i]);
      rest.lengths.push_back(concat.lengths[i]);
    }
    if (parts.empty() || parts.size() == operands.size()) return std::nullopt;
    return parts.size() == 1 ? parts[0] : add(Prim::Concat, parts, rest, origin);
  }

  std::optional<NodeId> fold(Prim prim, const NodeIds& operands, const Attributes& attributes,
                             const Origin& origin) {
    if (prim == Prim::Size && !attributes.as<attr::Size>().size.is_symbolic()) {
      return add(Prim::Constant, {},
                 attr::Constant{int64, {}, hint(attributes.as<attr::Size>().size)}, origin);
    }
    if (operands.empty()) return std::nullopt;
    if (info(prim).kind == PrimKind::Identity) return operands[0];
    if (prim == Prim::Concat)
      return without_empty_parts(operands, attributes.as<attr::Concat>(), origin);
    if ((prim == Prim::Mul || prim == Prim::Div) && is_one(operands[1])) return operands[0];
    if (prim == Prim::Mul && is_one(operands[0])) return operands[1];
    if (prim == Prim::Sqrt && is_one(operands[0])) return operands[0];
    if (prim == Prim::Sub && is_positive_zero(operands[1])) return operands[0];
    if (prim != Prim::Cast && info(prim).kind != PrimKind::View)
      return is_elementwise(prim) ? fold_elementwise(prim, operands, origin) : std::nullopt;

    const Node source = graph_[operands[0]];
    const TensorType type = graph_.infer(prim, operands, attributes);
    if (source.prim == Prim::Constant) {
      const Number value = convert(source.as<attr::Constant>().value, source.type().dtype);
      return add(Prim::Constant, {},
                 attr::Constant{type.dtype, type.shape, convert(value, type.dtype)}, origin);
    }
    const bool reorders =
        prim == Prim::Flip ||
        (prim == Prim::Permute && !std::ranges::is_sorted(attributes.as<attr::Permute>().axes));
    if (!reorders && same(type, source.type())) return operands[0];
    const bool composes = prim == Prim::Expand || prim == Prim::Reshape || prim == Prim::Permute;
    if (source.prim != prim || !composes) return std::nullopt;

    // Two expansions, reshapes or permutations in a row are one.
    Attributes both = attributes;
    if (prim == Prim::Permute) {
      for (int64_t& axis : both.as<attr::Permute>().axes)
        axis = source.as<attr::Permute>().axes[static_cast<size_t>(axis)];
    }
    return add(prim, source.operands, both, origin);
  }

  Graph& graph_;
  std::unordered_map<Key, std::vector<NodeId>, KeyHash> known_;
};

Graph fold_and_merge(const Graph& graph) {
  std::optional<Simplifier> simplifier;
  return remove_dead_nodes(rewrite_nodes(graph, [&](Graph& result, NodeId id, const auto& renamed) {
    if (!simplifier) simplifier.emplace(result);
    NodeIds operands = graph[id].operands;
    for (NodeId& operand : operands) operand = renamed[operand];
    return simplifier->add(graph[id].prim, operands, graph[id].attributes(), graph[id].origin);
  }));
}

}  // namespace

Graph with_sizes(const Graph& graph, const Substitution& sizes) {
  Graph sized = rewrite_nodes(graph, [&](Graph& result, NodeId id, const auto& renamed) {
    return result.add_copy(graph[id], renamed, sizes);
  });
  sized.symbols = used_symbols(sized);
  return sized;
}

Graph simplify(const Graph& graph) {
  return fold_and_merge(move_views_to_operands(fold_and_merge(graph)));
}

}  // namespace gradfuse::detail
