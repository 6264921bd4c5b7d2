#include <array>

#include "ir/graph.h"
#include "ir/passes.h"

namespace gradfuse::detail {
namespace {

void check_carries(const Control& control) {
  const Graph& body = control.bodies[0];
  for (size_t i = 0; i < control.carries; ++i) {
    const TensorType& before = body[body.inputs()[control.constants + i]].type;
    if (!same(before, body[body.outputs[i]].type)) {
      fail("internal error: carry {} changes from {} to {}", i, before, body[body.outputs[i]].type);
    }
  }
}

}  // namespace

Subgraph::Subgraph(Control control) {
  constexpr std::array names = {"scan", "while", "cond", "checkpoint", "custom_jvp", "custom_vjp"};
  name_ = names[static_cast<size_t>(control.kind)];
  check_carries(control);
  collect_symbols(control.length, graph_.symbols);
  for (const Graph& body : control.bodies) {
    for (const Dim& symbol : used_symbols(body)) collect_symbols(symbol, graph_.symbols);
  }
  for (Graph& body : control.bodies) body.symbols = graph_.symbols;

  const Graph& body = control.bodies[0];
  const auto whole = [&](NodeId id, bool sliced) {
    TensorType type = body[id].type;
    if (sliced) type.shape.insert_at(0, control.length);
    return type;
  };
  for (size_t i = 0; i < body.inputs().size(); ++i)
    graph_.add_input(whole(body.inputs()[i], control.is_sliced_input(i)));
  for (size_t i = 0; i < body.outputs.size(); ++i) {
    const TensorType type = whole(body.outputs[i], control.is_sliced_output(i));
    graph_.outputs.push_back(
        graph_.add(Prim::Constant, {}, {.dtype = type.dtype, .sizes = type.shape}));
  }
  control_ = std::make_unique<const Control>(std::move(control));
}

Control control_of(const Attributes& call) {
  Control control = *call.callee->control();
  const Substitution sizes(call.callee->graph().symbols, call.sizes);
  if (sizes.empty()) return control;
  control.length = sizes(control.length);
  for (Graph& body : control.bodies) {
    body = rewrite_nodes(body, [&](Graph& result, NodeId id, const auto& renamed) {
      return result.add_copy(body[id], renamed, sizes);
    });
    body.symbols = used_symbols(body);
  }
  return control;
}

std::vector<TensorType> input_types(const Graph& graph) {
  std::vector<TensorType> types;
  for (const NodeId input : graph.inputs()) types.push_back(graph[input].type);
  return types;
}

}  // namespace gradfuse::detail
