#include "compiler/backends/graph_view.h"

#include <algorithm>
#include <ostream>

#include "core/number.h"
#include "ir/passes.h"
#include "ir/real_graphs.h"
#include "runtime/capture/functions.h"
#include "runtime/dispatch/region.h"

namespace gradfuse {
namespace detail {
namespace {

template <class Ids>
std::vector<std::string> names_of(const Ids& ids) {
  std::vector<std::string> names;
  for (const NodeId id : ids) names.push_back(fmt::format("%{}", id));
  return names;
}

/// An `Option` has no unsigned integer, so a large one is the `int64` with the same bits.
compiler::Option option_for(const Number& number) {
  if (const auto* flag = std::get_if<bool>(&number)) return *flag;
  if (const auto* real = std::get_if<double>(&number)) return *real;
  return bits_of(number);
}

compiler::Node describe(const Graph& graph, NodeId id) {
  const Node& node = graph[id];
  const FlatAttributes flat = as_lists(node.attributes());
  compiler::Node shown{fmt::format("%{}", id),
                       std::string(info(node.prim).name),
                       names_of(node.operands),
                       node.type().dtype,
                       node.type().shape,
                       {flat.integers.begin(), flat.integers.end()},
                       flat.sizes,
                       {},
                       {}};
  if (flat.value) shown.value = option_for(*flat.value);
  if (node.prim != Prim::Call) return shown;
  const auto& at = node.as<attr::Call>();
  shown.value = at.callee->name();
  if (!at.callee->control()) {
    shown.bodies.push_back(make_graph_view(
        with_sizes(optimize(at.callee->graph()), {at.callee->graph().symbols, at.sizes})));
  } else if (!at.callee->is_closed()) {
    for (Graph& body : control_of(at).bodies)
      shown.bodies.push_back(make_graph_view(std::move(body)));
  }
  return shown;
}

/// Appends a node as a user's backend sees it. Version 1 of the backends' contract has no `lu`:
/// `solve` and `log_det` take only the matrices. `log_det` has one result there, with both values
/// along a last axis, so each of its results is shown as a slice and a reshape of that.
void add_shown(const Graph& graph, NodeId id, std::vector<compiler::Node>& nodes) {
  const Node& node = graph[id];
  compiler::Node shown = describe(graph, id);
  if (node.prim == Prim::Solve || node.prim == Prim::LogDet)
    shown.operands.resize(node.operands.size() - 2);
  if (node.prim == Prim::Solve) {
    shown.op = "solve";
    shown.axes.resize(1);
  } else if (node.prim == Prim::LogDet) {
    const TensorType& matrices = graph[node.operands[0]].type();
    shown.op = "log_det";
    shown.dtype = matrices.dtype;
    shown.shape = Shape(matrices.shape.begin(), matrices.shape.end() - 1);
    shown.shape.back() = 2;
  } else if (node.prim == Prim::Result && graph[node.operands[0]].prim == Prim::LogDet) {
    compiler::Node slice{shown.name + ".0",  "slice",     shown.operands,
                         shown.dtype,        shown.shape, {std::ssize(shown.shape)},
                         {shown.axes[0], 1}, {},          {}};
    slice.shape.push_back(1);
    shown = {shown.name, "reshape",   {slice.name}, shown.dtype, shown.shape,
             {},         shown.shape, {},           {}};
    nodes.push_back(std::move(slice));
  }
  nodes.push_back(std::move(shown));
}

/// Whether each node is shown. Factors are not, unless a call or the graph's caller takes them.
std::vector<bool> shown_nodes(const Graph& graph) {
  std::vector<bool> is_of_factors(graph.size()), shown(graph.size());
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    const bool passes_on = node.prim == Prim::Result || info(node.prim).kind == PrimKind::View;
    is_of_factors[id] = node.prim == Prim::Lu || (passes_on && is_of_factors[node.operands[0]]);
  }
  for (const NodeId id : graph.outputs) shown[id] = true;
  for (NodeId id = graph.size(); id-- > 0;) {
    const Node& node = graph[id];
    shown[id] = shown[id] || !is_of_factors[id];
    if (!shown[id] || node.prim == Prim::Solve || node.prim == Prim::LogDet) continue;
    for (const NodeId operand : node.operands) shown[operand] = true;
  }
  return shown;
}

/// The input and the axis whose size is `symbol`.
std::optional<std::pair<size_t, size_t>> find_axis(std::span<const TensorType> inputs,
                                                   const Dim& symbol) {
  for (size_t i = 0; i < inputs.size(); ++i) {
    for (size_t axis = 0; axis < inputs[i].rank(); ++axis) {
      if (same(inputs[i].shape[axis], symbol)) return std::pair(i, axis);
    }
  }
  return std::nullopt;
}

/// The value of each symbol. Raises unless the inputs suit the graph.
Shape sizes_from(const Graph& graph, std::span<const Tensor> inputs) {
  const OpScope op("run", Location());
  const std::vector<TensorType> types = input_types(graph);
  if (inputs.size() != types.size())
    fail<ShapeError>("the graph takes {} inputs, but got {}", types.size(), inputs.size());
  Shape sizes;
  for (const Dim& symbol : graph.symbols) {
    const auto place = find_axis(types, symbol);
    if (!place)
      fail<ShapeError>(
          "the inputs of this body do not give {} a value, so it runs only as a part of its graph",
          to_string(symbol));
    const Shape& shape = inputs[place->first].shape();
    sizes.push_back(place->second < shape.size() ? shape[place->second] : symbol);
  }
  const Substitution values(graph.symbols, sizes);
  for (size_t i = 0; i < types.size(); ++i) {
    const TensorType wanted{types[i].dtype, values(types[i].shape)};
    if (inputs[i].dtype() != wanted.dtype)
      fail<DTypeError>("input {} must be {}, but got {}", i, wanted, type_of(inputs[i]));
    if (!same(inputs[i].shape(), wanted.shape))
      fail<ShapeError>("input {} must be {}, but got {}", i, wanted, type_of(inputs[i]));
  }
  return sizes;
}

}  // namespace

compiler::Graph make_graph_view(Graph graph, std::vector<Tensor> example_inputs) {
  graph.symbols = used_symbols(graph);
  const auto view =
      std::make_shared<GraphView>(GraphView{std::move(graph), std::move(example_inputs)});
  const std::vector<bool> shown = shown_nodes(view->graph);
  for (NodeId id = 0; id < view->graph.size(); ++id) {
    if (shown[id]) add_shown(view->graph, id, view->nodes);
  }
  view->inputs = names_of(view->graph.inputs());
  view->outputs = names_of(view->graph.outputs);
  return Access::make<compiler::Graph>(view);
}

bool inputs_give_all_sizes(const Graph& graph) {
  const std::vector<TensorType> types = input_types(graph);
  return std::ranges::all_of(
      used_symbols(graph), [&](const Dim& symbol) { return find_axis(types, symbol).has_value(); });
}

compiler::Runner runner_of(const compiler::Graph& graph, const Backend& backend) {
  return [view = Access::state(graph),
          executable = compile_with(backend, Access::state(graph)->graph)](
             const std::vector<Tensor>& inputs) {
    for (const Tensor& input : inputs) elements_on_device(input);
    Tensors outputs;
    executable->run(inputs, hints_of(sizes_from(view->graph, inputs)), outputs);
    return std::vector(outputs.begin(), outputs.end());
  };
}

}  // namespace detail

namespace compiler {

const std::vector<Node>& Graph::nodes() const { return state_->nodes; }
const std::vector<std::string>& Graph::inputs() const { return state_->inputs; }
const std::vector<std::string>& Graph::outputs() const { return state_->outputs; }

const std::vector<Tensor>& Graph::example_inputs() const { return state_->example_inputs; }

std::vector<Tensor> Graph::run(const std::vector<Tensor>& inputs) const {
  const detail::Graph& graph = state_->graph;
  const Shape sizes = detail::sizes_from(graph, inputs);
  const detail::Tensors outputs = sizes.empty()
                                      ? evaluate(graph, inputs)
                                      : evaluate(with_sizes(graph, {graph.symbols, sizes}), inputs);
  return {outputs.begin(), outputs.end()};
}

std::string to_string(const Graph& graph) { return to_string(detail::Access::state(graph)->graph); }

std::ostream& operator<<(std::ostream& stream, const Graph& graph) {
  return stream << to_string(graph);
}

}  // namespace compiler
}  // namespace gradfuse
