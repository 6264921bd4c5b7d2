#include <algorithm>

#include "ir/passes.h"

namespace gradfuse::detail {
namespace {

/// What a node of a loop's body is made from, at worst.
enum class Variation : uint8_t { Literal, Constant, ViewOfConstant, WorkOnConstants, Varying };

/// What a node makes of a constant. A reshape leaves its elements where they are.
Variation effect_of(const Node& node) {
  if (node.prim == Prim::Alias || node.prim == Prim::Reshape) return Variation::Constant;
  return info(node.prim).kind == PrimKind::View ? Variation::ViewOfConstant
                                                : Variation::WorkOnConstants;
}

/// Calls and nodes that can raise count as varying, since the loop may run no iterations.
std::vector<Variation> variations(const Control& loop) {
  const Graph& body = loop.bodies[0];
  std::vector<Variation> found(body.size());
  for (size_t i = 0; i < body.inputs().size(); ++i)
    found[body.inputs()[i]] = i < loop.constants ? Variation::Constant : Variation::Varying;
  for (NodeId id = 0; id < body.size(); ++id) {
    const Node& node = body[id];
    for (const NodeId operand : node.operands) {
      if (found[operand] != Variation::Literal)
        found[id] = std::max({found[id], found[operand], effect_of(node)});
    }
    if (can_raise(node) || node.prim == Prim::Call) found[id] = Variation::Varying;
  }
  return found;
}

/// Moves the `hoisted` nodes into `outer`, and passes their values in as further constants.
void hoist(Control& loop, NodeIds& operands, Graph& outer, const std::vector<bool>& hoisted) {
  const Graph& body = loop.bodies[0];
  std::vector<bool> stays(body.size());
  for (const NodeId output : body.outputs) stays[output] = true;
  std::vector<NodeId> moved;
  for (NodeId id = body.size(); id-- > 0;) {
    if (is_check_to_keep(body[id])) stays[id] = true;
    if (stays[id] && hoisted[id]) moved.push_back(id);
    if (!stays[id] || hoisted[id]) continue;
    for (const NodeId operand : body[id].operands) stays[operand] = true;
  }

  const std::vector<bool> before = ancestors(body, moved);
  std::vector<NodeId> outside(body.size());
  for (size_t i = 0; i < loop.constants; ++i) outside[body.inputs()[i]] = operands[i];
  for (NodeId id = 0; id < body.size(); ++id) {
    if (before[id] && body[id].prim != Prim::Input) outside[id] = outer.add_copy(body[id], outside);
  }

  Graph inner;
  std::vector<NodeId> inside(body.size());
  for (size_t i = 0; i < moved.size(); ++i) {
    inside[moved[i]] = inner.add_input(body[moved[i]].type());
    operands.insert_at(i, outside[moved[i]]);
  }
  for (NodeId id = 0; id < body.size(); ++id) {
    if (body[id].prim == Prim::Input || (stays[id] && !hoisted[id]))
      inside[id] = inner.add_copy(body[id], inside);
  }
  for (const NodeId output : body.outputs) inner.outputs.push_back(inside[output]);
  loop.constants += moved.size();
  loop.bodies[0] = std::move(inner);
}

}  // namespace

void hoist_invariant_work(Control& loop, NodeIds& operands, Graph& outer) {
  const Graph& body = loop.bodies[0];
  const std::vector<Variation> found = variations(loop);
  std::vector<bool> hoisted(body.size());
  for (NodeId id = 0; id < body.size(); ++id)
    hoisted[id] = found[id] == Variation::WorkOnConstants && effect_of(body[id]) == found[id];
  hoist(loop, operands, outer, hoisted);
}

void hoist_tables(Control& loop, NodeIds& operands, Graph& outer) {
  const Graph& body = loop.bodies[0];
  const std::vector<Variation> found = variations(loop);
  // If no iteration runs, an infinite slope of hoisted work would turn a gradient of 0 into NaN.
  const bool runs = loop.kind == Control::Kind::Scan && is_never_negative(loop.length - 1);
  std::vector<bool> hoisted(body.size());
  for (NodeId id = 0; id < body.size(); ++id) {
    if (body[id].prim != Prim::Gather) continue;
    const NodeId table = body[id].operands[0];
    hoisted[table] = found[table] == Variation::ViewOfConstant ||
                     (runs && found[table] == Variation::WorkOnConstants);
  }
  if (std::ranges::count(hoisted, true) == 0) return;
  hoist(loop, operands, outer, hoisted);
  loop.bodies[0] = flatten_calls(loop.bodies[0]);
}

}  // namespace gradfuse::detail
