#include "runtime/capture/functions.h"

#include <algorithm>
#include <numeric>

#include "core/gpu/placement.h"
#include "ir/passes.h"
#include "runtime/dispatch/apply.h"
#include "runtime/dispatch/values.h"

namespace gradfuse::detail {
namespace {

Tensors add_inputs(Capture& capture, std::span<const TensorType> types) {
  Tensors inputs;
  for (const TensorType& type : types) inputs.push_back(capture.add_input(type));
  return inputs;
}

Captured capture_with(CaptureOptions options, std::span<const TensorType> types,
                      TensorFunction function) {
  const AnonymousScope anonymous;
  Capture capture(std::move(options));
  return capture.finish(function(add_inputs(capture, types)), {});
}

Graph capture_closed(std::span<const TensorType> types, TensorFunction function, bool may_guard) {
  const Captured captured = capture_with({.name = "a transform"}, types, function);
  if ((!may_guard && !captured.guards.empty()) || captured.feeds.input_count != types.size())
    fail("internal error: a transform depends on more than its inputs");
  return flatten_calls(captured.graph);
}

/// Captures a function inside a capture that has a script. The function gets a script of its own,
/// kept in the outer one, so that later calls only have to compare its nodes.
Captured capture_inside(Capture& outer, CaptureOptions options, std::span<const TensorType> types,
                        TensorFunction function) {
  const ScriptPointer known = outer.builder().next_inner();
  const Scripts scripts{.known = {&known, known ? 1U : 0U},
                        .have_same_statics = outer.has_same_statics()};
  options.scripts = &scripts;
  const AnonymousScope anonymous;
  Capture capture(std::move(options));
  const NodeIds results = capture.nodes_of(function(add_inputs(capture, types)));
  Captured captured = capture.finish_script({results.begin(), results.end()}, false);
  const Graph& graph = captured.script->region->graph();
  captured.graph = graph.symbols.empty() ? graph : with_sizes(graph, outer.current_sizes());
  outer.builder().add_inner(captured.script,
                            captured.script == known ? "" : capture.builder().difference());
  return captured;
}

/// For each carry, whether the body passes it on as it is.
std::vector<bool> unchanged_carries(const Control& loop) {
  const Graph& body = loop.bodies[0];
  std::vector<bool> unchanged;
  for (size_t i = 0; i < loop.carries; ++i) {
    NodeId next = body.outputs[i];
    while (body[next].prim == Prim::Alias) next = body[next].operands[0];
    const bool is_flag = loop.kind == Control::Kind::While && i == 0;
    unchanged.push_back(!is_flag && next == body.inputs()[loop.constants + i]);
  }
  return unchanged;
}

/// Makes constants of the `unchanged` carries, so that nothing copies or stacks them.
void make_constants(Control& loop, const std::vector<bool>& unchanged, NodeIds& operands) {
  const Graph& body = loop.bodies[0];
  std::vector<size_t> order(operands.size());
  std::iota(order.begin(), order.end(), 0);
  const auto carries = std::span(order).subspan(loop.constants, loop.carries);
  std::ranges::sort(carries, {},
                    [&](size_t i) { return std::pair(!unchanged[i - loop.constants], i); });
  Graph reordered;
  std::vector<NodeId> renamed(body.size());
  const NodeIds given = std::exchange(operands, {});
  for (const size_t input : order) {
    renamed[body.inputs()[input]] = reordered.add_input(body[body.inputs()[input]].type());
    operands.push_back(given[input]);
  }
  for (NodeId id = 0; id < body.size(); ++id) {
    if (body[id].prim != Prim::Input) renamed[id] = reordered.add_copy(body[id], renamed);
  }
  for (size_t i = 0; i < body.outputs.size(); ++i) {
    if (i >= loop.carries || !unchanged[i]) reordered.outputs.push_back(renamed[body.outputs[i]]);
  }
  loop.bodies[0] = std::move(reordered);
  const auto count = static_cast<size_t>(std::ranges::count(unchanged, true));
  loop.constants += count;
  loop.carries -= count;
}

RegionPointer region_around(Control control) {
  Graph graph;
  NodeIds operands;
  for (TensorType type : input_types(control.bodies[0])) {
    if (control.is_sliced_input(operands.size())) type.shape.insert_at(0, control.length);
    operands.push_back(graph.add_input(type));
  }
  const std::vector<bool> unchanged = unchanged_carries(control);
  const size_t first_carry = control.constants;
  if (std::ranges::count(unchanged, true) > 0) make_constants(control, unchanged, operands);
  if (control.is_loop()) hoist_tables(control, operands, graph);
  const attr::Call attributes = call_of(std::move(control));
  const Subgraph* callee = attributes.callee.get();
  graph.outputs = graph.add_results(graph.add(Prim::Call, operands, attributes));
  for (size_t i = 0; i < unchanged.size(); ++i) {
    if (unchanged[i])
      graph.outputs.insert(graph.outputs.begin() + static_cast<ptrdiff_t>(i),
                           graph.inputs()[first_carry + i]);
  }
  graph.symbols = used_symbols(graph);
  return std::make_shared<const Region>(callee->name(), std::move(graph), eager_backend());
}

}  // namespace

std::vector<TensorType> types_of(std::span<const Tensor> tensors) {
  std::vector<TensorType> types;
  for (const Tensor& tensor : tensors) types.push_back(type_of(tensor));
  return types;
}

Captured capture_function(const std::string& name, std::span<const TensorType> types,
                          TensorFunction function, Runs runs) {
  Capture* outer = current_capture();
  const CaptureOptions options{.name = name, .runs = runs};
  Captured captured = outer && outer->has_script()
                          ? capture_inside(*outer, options, types, function)
                          : capture_with(options, types, function);
  if (outer) {
    for (const Guard& guard : captured.guards) outer->add_guard(guard);
    if (captured.phase) outer->depend_on_phase();
    if (captured.depends_on_identity) outer->depend_on_identity();
  }
  return captured;
}

Graph capture_graph(std::span<const TensorType> types, TensorFunction function) {
  return capture_closed(types, function, /*may_guard=*/false);
}

Graph capture_variant(std::span<const TensorType> types, TensorFunction function) {
  return capture_closed(types, function, /*may_guard=*/true);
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

Tensors evaluate(const Captured& function, std::span<const Tensor> inputs) {
  const auto write_key = [&](MemoKey& key) {
    key.add_name("evaluate");
    add_function(key, function);
    for (const Tensor& input : inputs) add_tensor(key, input);
  };
  if (Capture* capture = current_capture()) capture->nodes_of(inputs);
  return memoized(write_key, [&] { return evaluate(function.graph, inputs); });
}

Tensors call_control(Control control, std::span<const Tensor> inputs) {
  const RegionPointer region = region_around(std::move(control));
  return call(region, inputs, region->graph().symbols);
}

Tensors call_control(WriteKey write_key, std::span<const Tensor> inputs,
                     FunctionRef<Control()> make) {
  const auto write_all = [&](MemoKey& key) {
    key.add(std::ssize(inputs));
    for (const Tensor& input : inputs) key.add(type_of(input));
    write_key(key);
  };
  const RegionPointer region = remembered<Region>(write_all, [&] { return region_around(make()); });
  const Shape& symbols = region->graph().symbols;
  const Capture* capture = current_capture();
  return call(region, inputs, capture ? capture->current_sizes()(symbols) : symbols);
}

void add_function(MemoKey& key, const Captured& function) {
  key.is_complete = key.is_complete && function.script;
  key.add_object(function.script);
  const Feeds& feeds = function.feeds;
  for (const size_t count : {feeds.outside.size(), feeds.variables.size(), feeds.draws.size()})
    key.add(static_cast<int64_t>(count));
  for (const Feeds::Outside& outside : feeds.outside) key.add(static_cast<int64_t>(outside.input));
  for (const Feeds::VariableUse& use : feeds.variables) {
    key.add(use.input ? static_cast<int64_t>(*use.input) : -1);
    key.add(int64_t{use.assigned});
  }
  for (const Feeds::Draws& draws : feeds.draws) key.add(static_cast<int64_t>(draws.input));
}

Tensors with_inputs(const Captured& function, std::span<const Tensor> arguments,
                    TensorFunction use) {
  return function.feeds.feed({}, [&](std::span<const Tensor> hidden) {
    const Tensors inputs = followed_by(arguments, hidden.subspan(arguments.size()));
    const Device device = device_for(inputs);
    Tensors results = use(inputs);
    for (Tensor& result : device.is_cuda() ? std::span(results) : std::span<Tensor>())
      result = placed(result, device);
    return results;
  });
}

}  // namespace gradfuse::detail
