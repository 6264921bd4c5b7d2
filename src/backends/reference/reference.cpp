#include "backends/reference/reference.h"

#include <algorithm>
#include <optional>

#include "backends/reference/formulas.h"
#include "core/number.h"
#include "ir/passes.h"

namespace gradfuse::detail {
namespace reference {
namespace {

using Index = std::vector<int64_t>;

/// A value, with its elements in row-major order.
struct Array {
  Shape shape;
  std::vector<Number> elements = {};

  size_t position(const Index& index) const {
    int64_t flat = 0;
    for (size_t axis = 0; axis < shape.size(); ++axis) flat = flat * size(axis) + index[axis];
    return static_cast<size_t>(flat);
  }
  Index index(size_t position) const {
    Index index(shape.size());
    auto rest = static_cast<int64_t>(position);
    for (size_t axis = shape.size(); axis-- > 0; rest /= size(axis))
      index[axis] = rest % size(axis);
    return index;
  }
  int64_t size(size_t axis) const { return hint(shape[axis]); }
  const Number& operator[](const Index& index) const { return elements.at(position(index)); }
};

using Operands = std::vector<const Array*>;

Number combine(Prim prim, const Number& a, const Number& b) {
  return compute_element(prim, std::array{a, b});
}

int64_t checked_index(const Number& index, int64_t bound, IndexRole role = IndexRole::Index) {
  const int64_t value = to_integer(index);
  if (value < 0 || value >= bound) raise_bad_index(role, value, bound);
  return value;
}

Number contract(const Array& a, const Array& b, const Index& index, const Number& zero) {
  Index left = index;
  Index right = index;
  Number sum = zero;
  for (int64_t k = 0; k < a.size(index.size() - 1); ++k) {
    left[index.size() - 1] = right[index.size() - 2] = k;
    sum = combine(Prim::Add, sum, combine(Prim::Mul, a[left], b[right]));
  }
  return sum;
}

/// The element at one position of a result that `out` gives the shape of.
Number element(Prim prim, const Operands& in, const Attributes& at, const Array& out,
               size_t position, const Number& zero) {
  const Index index = out.index(position);
  Index from = index;
  switch (prim) {
    case Prim::Constant: return at.value;
    case Prim::Size: return hint(at.sizes[0]);
    case Prim::Iota: return index[0];
    case Prim::CheckIndex:
      return checked_index((*in[0])[index], hint(at.sizes[0]), static_cast<IndexRole>(at.axes[0]));
    case Prim::Contract: return contract(*in[0], *in[1], index, zero);
    case Prim::Expand:
      for (size_t axis = 0; axis < from.size(); ++axis) from[axis] %= in[0]->size(axis);
      return (*in[0])[from];
    case Prim::Permute:
      for (size_t i = 0; i < from.size(); ++i) from[static_cast<size_t>(at.axes[i])] = index[i];
      return (*in[0])[from];
    case Prim::Slice: from[at.axis()] += hint(at.sizes[0]); return (*in[0])[from];
    case Prim::Gather:
      from[at.axis()] = checked_index((*in[1])[index], in[0]->size(at.axis()));
      return (*in[0])[from];
    case Prim::Pad: {
      const int64_t inside = from[at.axis()] -= hint(at.sizes[0]);
      return inside >= 0 && inside < in[0]->size(at.axis()) ? (*in[0])[from] : zero;
    }
    default: break;
  }
  if (info(prim).kind != PrimKind::Elementwise) return in[0]->elements.at(position);
  SmallVector<Number, 3> operands;
  for (const Array* operand : in) operands.push_back(operand->elements.at(position));
  return compute_element(prim, operands);
}

void reduce(Prim prim, const Array& x, const Axes& axes, Array& out) {
  const Prim step = prim == Prim::Sum   ? Prim::Add
                    : prim == Prim::Max ? Prim::Maximum
                                        : Prim::Minimum;
  std::vector<bool> started(out.elements.size(), prim == Prim::Sum);
  for (size_t position = 0; position < x.elements.size(); ++position) {
    Index index = x.index(position);
    for (size_t i = axes.size(); i-- > 0;) index.erase(index.begin() + axes[i]);
    const size_t target = out.position(index);
    const Number& value = x.elements[position];
    out.elements[target] = started[target] ? combine(step, out.elements[target], value) : value;
    started[target] = true;
  }
}

void scatter_add(const Array& indices, const Array& updates, size_t axis, Array& out) {
  for (size_t position = 0; position < updates.elements.size(); ++position) {
    Index index = updates.index(position);
    index[axis] = checked_index(indices.elements[position], out.size(axis));
    Number& target = out.elements[out.position(index)];
    target = combine(Prim::Add, target, updates.elements[position]);
  }
}

Array compute(const Node& node, const Operands& in, const Substitution& sizes) {
  const OpScope op(node.origin);
  Attributes attributes = node.attributes();
  attributes.sizes = sizes(attributes.sizes);
  const Number zero = convert(int64_t{0}, node.type.dtype);
  Array out{sizes(node.type.shape)};
  out.elements.resize(static_cast<size_t>(hint(product(out.shape))), zero);

  if (info(node.prim).kind == PrimKind::Reduction) {
    reduce(node.prim, *in[0], attributes.axes, out);
  } else if (node.prim == Prim::ScatterAdd) {
    out = *in[0];
    scatter_add(*in[1], *in[2], attributes.axis(), out);
  } else {
    for (size_t position = 0; position < out.elements.size(); ++position) {
      out.elements[position] = element(node.prim, in, attributes, out, position, zero);
    }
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
