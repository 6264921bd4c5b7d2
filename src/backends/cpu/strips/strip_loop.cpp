#include "backends/cpu/strips/strip_loop.h"

#include <algorithm>
#include <map>

#include "backends/cpu/strips/group.h"

namespace gradfuse::detail::cpu {
namespace {

class LoopBuilder {
 public:
  LoopBuilder(const NodeFacts& facts, const Group& group)
      : facts_(facts),
        graph_(facts.graph()),
        group_(group),
        loop_{group.split,
              group.split.is_even() ? group.split.length : make_symbol(group.split.length)} {}

  StripLoop build() {
    loop_.members = group_.members;
    for (const NodeId id : group_.members) {
      const Cut& cut = *group_.cuts[id];
      known_[{id, cut.result}] = add_node(id, cut);
    }
    const std::vector<bool> exports = group_.exports(facts_);
    for (const NodeId id : group_.members) {
      if (!exports[id]) continue;
      if (facts_.is_view(id)) {
        loop_.views.push_back(id);
      } else {
        add_output(id);
      }
    }
    return std::move(loop_);
  }

 private:
  NodeId made_for(NodeId id, NodeId added) {
    loop_.origins.resize(loop_.body.size(), id);
    return added;
  }

  NodeId add_node(NodeId id, const Cut& cut) {
    NodeIds operands = graph_[id].operands;
    for (size_t i = 0; i < operands.size(); ++i) operands[i] = value(operands[i], cut.operands[i]);
    return made_for(id,
                    add_strip(loop_.body, graph_[id], cut, operands, loop_.split, loop_.length));
  }

  /// The cut with which the body can compute a literal (see `NodeFacts::is_literal`) for itself.
  std::optional<Cut> cut_of_literal(NodeId id, int axis) const {
    if (!facts_.is_literal(id) && !facts_.is_widened(id)) return std::nullopt;
    if (axis == uncut) {
      Cut none{uncut};
      none.operands.resize(graph_[id].operands.size(), uncut);
      return none;
    }
    for (const Cut& cut : facts_.cuts(id)) {
      if (cut.result == axis && suits(loop_.split, graph_, id, cut)) return cut;
    }
    return std::nullopt;
  }

  /// The body's node for `id` cut along `axis`. A value from outside the group becomes an input,
  /// unless it is a literal. Only literals recurse, and they have few steps, so the stack stays
  /// shallow.
  NodeId value(NodeId id, int axis) {
    if (const auto found = known_.find({id, axis}); found != known_.end()) return found->second;
    if (const std::optional<Cut> cut = cut_of_literal(id, axis))
      return known_[{id, axis}] = add_node(id, *cut);
    loop_.inputs.push_back({id, axis});
    const TensorType& type = graph_[id].type();
    return known_[{id, axis}] = made_for(
               id, loop_.body.add_input(
                       {type.dtype, loop_.split.strip_of(type.shape, axis, loop_.length)}));
  }

  void add_output(NodeId id) {
    const Node& node = graph_[id];
    const int axis = group_.cuts[id]->result;
    Axes order = facts_.order(id);
    if (axis != summed) {
      auto* first = std::ranges::find(order, axis);
      std::rotate(order.begin(), first, first + 1);
    }
    loop_.outputs.push_back({id, axis == summed, order});

    Graph& body = loop_.body;
    NodeId result =
        body.add(Prim::Permute, {known_.at({id, axis})}, attr::Permute{order}, node.origin);
    if (axis == summed) {
      if (node.prim == Prim::Sum && node.type().dtype != float64)
        result = body.add(Prim::Cast, {result}, attr::Cast{float64}, node.origin);
      const TensorType type = body[result].type();
      result = body.add(Prim::Add, {body.add_input(type), result}, {}, node.origin);
    }
    body.outputs.push_back(made_for(id, result));
  }

  const NodeFacts& facts_;
  const Graph& graph_;
  const Group& group_;
  StripLoop loop_;
  std::map<std::pair<NodeId, int>, NodeId> known_;
};

}  // namespace

StripLoop make_strip_loop(const NodeFacts& facts, const Group& group) {
  return LoopBuilder(facts, group).build();
}

}  // namespace gradfuse::detail::cpu
