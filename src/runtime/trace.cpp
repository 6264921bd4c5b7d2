#include "runtime/trace.h"

#include "ir/passes.h"
#include "runtime/apply.h"
#include "runtime/values.h"

namespace gradfuse::detail {
namespace {

Captured capture_with(CaptureOptions options, std::span<const TensorType> types,
                      TensorFunction function) {
  const AnonymousScope anonymous;
  Capture capture(std::move(options));
  Tensors inputs;
  for (const TensorType& type : types) inputs.push_back(capture.add_input(type));
  return capture.finish(function(inputs), {});
}

}  // namespace

std::vector<TensorType> types_of(std::span<const Tensor> tensors) {
  std::vector<TensorType> types;
  for (const Tensor& tensor : tensors) types.push_back(type_of(tensor));
  return types;
}

Captured capture_function(const std::string& name, std::span<const TensorType> types,
                          TensorFunction function, Runs runs) {
  Captured captured = capture_with({.name = name, .runs = runs}, types, function);
  if (Capture* outer = current_capture()) {
    for (const Guard& guard : captured.guards) outer->add_guard(guard);
    if (captured.phase) outer->depend_on_phase();
    if (captured.depends_on_identity) outer->depend_on_identity();
  }
  return captured;
}

Graph trace(std::span<const TensorType> types, TensorFunction function) {
  const Captured captured = capture_with({.name = "a transform"}, types, function);
  if (!captured.guards.empty() || captured.feeds.input_count != types.size())
    fail("internal error: a transform depends on more than its inputs");
  return flatten_calls(captured.graph);
}

std::vector<Tensor> node_values(const Graph& graph, std::span<const Tensor> inputs) {
  std::vector<Tensor> values(graph.size());
  for (size_t i = 0; i < inputs.size(); ++i) values[graph.inputs()[i]] = inputs[i];
  return replay(graph, std::move(values));
}

Tensors evaluate(const Graph& graph, std::span<const Tensor> inputs) {
  const std::vector<Tensor> values = node_values(graph, inputs);
  Tensors outputs;
  for (const NodeId id : graph.outputs) outputs.push_back(values[id]);
  return outputs;
}

Tensors call_graph(const std::string& name, Graph graph, std::span<const Tensor> inputs) {
  const Shape symbols = graph.symbols = used_symbols(graph);
  return call(std::make_shared<const Region>(name, std::move(graph), eager_backend()), inputs,
              symbols);
}

Tensors call_control(Control control, std::span<const Tensor> inputs) {
  const Attributes attributes = call_of(std::move(control));
  const Subgraph* callee = attributes.callee.get();
  Graph graph;
  NodeIds operands;
  for (const TensorType& type : input_types(callee->graph()))
    operands.push_back(graph.add_input(type));
  const NodeId call = graph.add(Prim::Call, operands, attributes);
  for (size_t i = 0; i < callee->graph().outputs.size(); ++i)
    graph.outputs.push_back(graph.add(Prim::Result, {call}, {.axes = i}));
  return call_graph(callee->name(), std::move(graph), inputs);
}

Tensors with_inputs(const Captured& function, std::span<const Tensor> arguments,
                    TensorFunction use) {
  return function.feeds.feed({}, [&](std::span<const Tensor> hidden) {
    return use(followed_by(arguments, hidden.subspan(arguments.size())));
  });
}

}  // namespace gradfuse::detail
