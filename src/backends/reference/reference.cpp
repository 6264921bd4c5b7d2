#include "backends/reference/reference.h"

#include <algorithm>
#include <optional>

#include "backends/reference/primitives.h"
#include "core/number.h"
#include "ir/passes.h"

namespace gradfuse::detail {
namespace reference {
namespace {

Array compute(const Node& node, const Operands& in, const Substitution& sizes) {
  const OpScope op(node.origin);
  Attributes attributes = node.attributes();
  attributes.sizes = sizes(attributes.sizes);
  const Number zero = convert(int64_t{0}, node.type.dtype);
  Array out{sizes(node.type.shape)};
  out.elements.resize(static_cast<size_t>(hint(product(out.shape))), zero);
  if (info(node.prim).kind == PrimKind::Factorization) {
    factorize(node.prim, in, attributes, out);
  } else {
    evaluate(node.prim, in, attributes, out);
  }
  for (Number& value : out.elements) value = convert(value, node.type.dtype);
  return out;
}

Array to_array(const Tensor& tensor) {
  Array array{tensor.shape()};
  for_each_element(tensor, [&](const std::byte* address) {
    array.elements.push_back(load_element(address, tensor.dtype()));
  });
  return array;
}

Tensor to_tensor(const Array& array, DType dtype) {
  Tensor tensor = allocate_tensor({dtype, array.shape});
  auto next = array.elements.begin();
  for_each_element(tensor, [&](std::byte* address) { store_element(address, dtype, *next++); });
  return tensor;
}

class Interpreter final : public Executable {
 public:
  explicit Interpreter(const Graph& graph) : graph_(flatten_calls(graph)) { verify(graph_); }

  void run(std::span<const Tensor> inputs, std::span<const int64_t> sizes,
           Tensors& outputs) const override {
    const Substitution bound(graph_.symbols, Shape(sizes.begin(), sizes.end()));
    std::vector<Array> values(graph_.size());
    for (size_t i = 0; i < inputs.size(); ++i) values[graph_.inputs()[i]] = to_array(inputs[i]);
    for (NodeId id = 0; id < graph_.size(); ++id) {
      if (graph_[id].prim == Prim::Input) continue;
      Operands operands;
      for (const NodeId operand : graph_[id].operands) operands.push_back(&values[operand]);
      values[id] = compute(graph_[id], operands, bound);
    }
    for (const NodeId id : graph_.outputs) {
      outputs.push_back(to_tensor(values[id], graph_[id].type.dtype));
    }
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
