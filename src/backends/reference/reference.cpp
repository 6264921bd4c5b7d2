#include "backends/reference/reference.h"

#include <algorithm>
#include <map>
#include <optional>

#include "backends/reference/primitives.h"
#include "core/number.h"
#include "core/stop.h"
#include "ir/passes.h"

namespace gradfuse::detail {
namespace reference {
namespace {

/// The results of a node that is no call.
std::vector<Array> compute(const Graph& graph, NodeId id, const Operands& in,
                           const Substitution& sizes) {
  const Node& node = graph[id];
  const OpScope op(node.origin);
  std::vector<Array> results;
  for (NodeId i = 0; i < node.result_count(); ++i) {
    const TensorType& type = graph[has_several_results(node.prim) ? id + 1 + i : id].type();
    Array& out = results.emplace_back(type.dtype, sizes(type.shape));
    out.elements.resize(static_cast<size_t>(hint(product(out.shape))),
                        convert(int64_t{0}, type.dtype));
  }
  evaluate(node.prim, in, with_sizes(node.attributes(), sizes), results);
  for (Array& out : results) {
    for (Number& value : out.elements) value = convert(value, out.dtype);
  }
  return results;
}

std::vector<Array> interpret(const Graph& graph, const std::vector<Array>& inputs,
                             const Shape& sizes);

bool is_true(const Array& flag) { return std::get<bool>(flag.elements[0]); }

Array slice_at(const Array& stack, int64_t step) {
  Array slice{stack.dtype, Shape(stack.shape.begin() + 1, stack.shape.end())};
  const int64_t count = hint(product(slice.shape));
  slice.elements.assign(stack.elements.begin() + step * count,
                        stack.elements.begin() + (step + 1) * count);
  return slice;
}

Array to_array(const Tensor& tensor) {
  return {tensor.dtype(), tensor.shape(), numbers_of(tensor)};
}

Tensor to_tensor(const Array& array) {
  Tensor tensor = allocate_tensor({array.dtype, array.shape});
  auto next = array.elements.begin();
  for_each_element(tensor,
                   [&](std::byte* address) { store_element(address, array.dtype, *next++); });
  return tensor;
}

std::vector<Array> run_closed(const Subgraph& callee, const std::vector<Array>& inputs,
                              const Shape& sizes) {
  Tensors arguments;
  for (const Array& input : inputs) arguments.push_back(to_tensor(input));
  std::vector<Array> outputs;
  for (const Tensor& result : callee.run(arguments, hints_of(sizes)))
    outputs.push_back(to_array(result));
  return outputs;
}

std::vector<Array> run_call(const Subgraph& callee, std::vector<Array> inputs, const Shape& sizes) {
  if (callee.is_closed()) return run_closed(callee, inputs, sizes);
  if (callee.composite()) return interpret(flatten_calls(callee.graph()), inputs, sizes);
  const Control& control = *callee.control();
  if (control.kind == Control::Kind::Sized) {
    Shape all = sizes;
    all.push_back(std::max(to_integer(inputs[0].elements[0]), Control::least_own_size));
    return interpret(control.bodies[0], inputs, all);
  }
  if (!control.is_loop()) {
    const bool second = control.kind == Control::Kind::Cond && !is_true(inputs[0]);
    return interpret(control.bodies[second ? 1 : 0], inputs, sizes);
  }
  std::vector<Array> outputs = interpret(callee.graph(), inputs, sizes);
  const int64_t length = hint(Substitution(callee.graph().symbols, sizes)(control.length));
  for (int64_t iteration = 0;
       control.kind == Control::Kind::Scan ? iteration < length
                                           : is_true(inputs[control.constants]);
       ++iteration) {
    const int64_t step = control.reverse ? length - 1 - iteration : iteration;
    std::vector<Array> arguments;
    for (size_t i = 0; i < inputs.size(); ++i)
      arguments.push_back(control.is_sliced_input(i) ? slice_at(inputs[i], step) : inputs[i]);
    const std::vector<Array> results = interpret(control.bodies[0], arguments, sizes);
    for (size_t i = 0; i < results.size(); ++i) {
      if (i < control.carries)
        inputs[control.constants + i] = results[i];
      else
        std::ranges::copy(results[i].elements,
                          outputs[i].elements.begin() + step * std::ssize(results[i].elements));
    }
  }
  for (size_t i = 0; i < control.carries; ++i) outputs[i] = inputs[control.constants + i];
  return outputs;
}

std::vector<Array> interpret(const Graph& graph, const std::vector<Array>& inputs,
                             const Shape& sizes) {
  const Substitution bound(graph.symbols, sizes);
  std::vector<Array> values(graph.size());
  std::map<NodeId, std::vector<Array>> results;
  for (size_t i = 0; i < inputs.size(); ++i) values[graph.inputs()[i]] = inputs[i];
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    poll_stop(work_between_polls);
    Operands operands;
    for (const NodeId operand : node.operands) operands.push_back(&values[operand]);
    if (node.prim == Prim::Call) {
      std::vector<Array> arguments;
      for (const Array* operand : operands) arguments.push_back(*operand);
      results[id] =
          run_call(*node.callee(), std::move(arguments), bound(node.as<attr::Call>().sizes));
    } else if (node.prim == Prim::Result) {
      values[id] = results[node.operands[0]][node.as<attr::Result>().position];
    } else if (has_several_results(node.prim)) {
      results[id] = compute(graph, id, operands, bound);
    } else if (node.prim != Prim::Input) {
      values[id] = std::move(compute(graph, id, operands, bound)[0]);
    }
  }
  std::vector<Array> outputs;
  for (const NodeId id : graph.outputs) outputs.push_back(values[id]);
  return outputs;
}

class Interpreter final : public Executable {
 public:
  explicit Interpreter(const Graph& graph) : graph_(flatten_calls(graph)) { verify(graph_); }

  void run(std::span<const Tensor> inputs, std::span<const int64_t> sizes,
           Tensors& outputs) const override {
    std::vector<Array> arguments;
    for (const Tensor& input : inputs) arguments.push_back(to_array(input));
    const std::vector<Array> results =
        interpret(graph_, arguments, Shape(sizes.begin(), sizes.end()));
    for (const Array& result : results) outputs.push_back(to_tensor(result));
  }

  CodeStats stats() const override { return {}; }

 private:
  Graph graph_;
};

struct ReferenceBackend final : Backend {
  std::shared_ptr<const Executable> compile(const Graph& graph) const override {
    return std::make_shared<Interpreter>(graph);
  }
};

}  // namespace
}  // namespace reference

const Backend& reference_backend() {
  static constexpr reference::ReferenceBackend backend;
  return backend;
}

}  // namespace gradfuse::detail
