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

Array compute(const Node& node, const Operands& in, const Substitution& sizes) {
  const OpScope op(node.origin);
  Attributes attributes = node.attributes();
  attributes.sizes = sizes(attributes.sizes);
  const Number zero = convert(int64_t{0}, node.type().dtype);
  Array out{sizes(node.type().shape)};
  out.elements.resize(static_cast<size_t>(hint(product(out.shape))), zero);
  if (info(node.prim).kind == PrimKind::Factorization) {
    factorize(node.prim, in, attributes, out);
  } else {
    evaluate(node.prim, in, attributes, out);
  }
  for (Number& value : out.elements) value = convert(value, node.type().dtype);
  return out;
}

std::vector<Array> interpret(const Graph& graph, const std::vector<Array>& inputs,
                             const Shape& sizes);

bool is_true(const Array& flag) { return std::get<bool>(flag.elements[0]); }

Array slice_at(const Array& stack, int64_t step) {
  Array slice{Shape(stack.shape.begin() + 1, stack.shape.end())};
  const int64_t count = hint(product(slice.shape));
  slice.elements.assign(stack.elements.begin() + step * count,
                        stack.elements.begin() + (step + 1) * count);
  return slice;
}

Array to_array(const Tensor& tensor) { return {tensor.shape(), numbers_of(tensor)}; }

Tensor to_tensor(const Array& array, DType dtype) {
  Tensor tensor = allocate_tensor({dtype, array.shape});
  auto next = array.elements.begin();
  for_each_element(tensor, [&](std::byte* address) { store_element(address, dtype, *next++); });
  return tensor;
}

std::vector<Array> run_closed(const Subgraph& callee, const std::vector<Array>& inputs,
                              const Shape& sizes) {
  Tensors arguments;
  for (const TensorType& type : input_types(callee.graph()))
    arguments.push_back(to_tensor(inputs[arguments.size()], type.dtype));
  std::vector<Array> outputs;
  for (const Tensor& result : callee.run(arguments, hints_of(sizes)))
    outputs.push_back(to_array(result));
  return outputs;
}

std::vector<Array> run_control(const Subgraph& callee, std::vector<Array> inputs,
                               const Shape& sizes) {
  if (callee.is_closed()) return run_closed(callee, inputs, sizes);
  const Control& control = *callee.control();
  if (!control.is_loop()) {
    const bool second = control.kind == Control::Kind::Cond && !is_true(inputs[0]);
    return interpret(control.bodies[second ? 1 : 0], inputs, sizes);
  }
  std::vector<Array> outputs = interpret(callee.graph(), inputs, sizes);
  const int64_t length = hint(Substitution(callee.graph().symbols, sizes)(control.length));
  for (int64_t turn = 0;
       control.kind == Control::Kind::Scan ? turn < length : is_true(inputs[control.constants]);
       ++turn) {
    const int64_t step = control.reverse ? length - 1 - turn : turn;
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
  std::map<NodeId, std::vector<Array>> results_of_call;
  for (size_t i = 0; i < inputs.size(); ++i) values[graph.inputs()[i]] = inputs[i];
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    poll_stop(work_between_polls);
    Operands operands;
    for (const NodeId operand : node.operands) operands.push_back(&values[operand]);
    if (node.prim == Prim::Call) {
      std::vector<Array> arguments;
      for (const Array* operand : operands) arguments.push_back(*operand);
      results_of_call[id] = run_control(*node.attributes().callee, std::move(arguments),
                                        bound(node.attributes().sizes));
    } else if (node.prim == Prim::Result) {
      values[id] = results_of_call[node.operands[0]][node.attributes().axis()];
    } else if (node.prim != Prim::Input) {
      values[id] = compute(node, operands, bound);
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
    for (size_t i = 0; i < results.size(); ++i)
      outputs.push_back(to_tensor(results[i], graph_[graph_.outputs[i]].type().dtype));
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
