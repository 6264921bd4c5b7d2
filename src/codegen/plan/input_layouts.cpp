#include "codegen/plan/input_layouts.h"

namespace gradfuse::detail::codegen {
namespace {

/// What a plan assumes of one stride. `Dense` is the next axis's stride times its size. An `Other`
/// stride is passed at run time, so that a new value of it needs no new code.
enum StrideClass : uint8_t { Zero, One, Dense, Other };

StrideClass classify(const TensorState& tensor, size_t axis) {
  const Strides& strides = tensor.elements.strides;
  const Shape& shape = tensor.type.shape;
  if (strides[axis] == 0 || is(shape[axis], 1)) return Zero;
  if (strides[axis] == 1) return One;
  const size_t next = axis + 1;
  const bool dense = next < shape.size() && !is(shape[next], 1) &&
                     strides[axis] == strides[next] * hint(shape[next]);
  return dense ? Dense : Other;
}

}  // namespace

Layouts dense_layouts(const Graph& graph) {
  Layouts layouts{{}, graph.symbols};
  for (const TensorType& type : input_types(graph))
    layouts.views.push_back(View::row_major(type.shape));
  return layouts;
}

Layouts layouts_of(const Graph& graph, std::span<const Tensor> inputs) {
  Layouts layouts = dense_layouts(graph);
  for (size_t i = 0; i < inputs.size(); ++i) {
    const TensorState& state = state_of(inputs[i]);
    View& view = layouts.views[i];
    for (size_t axis = state.elements.contiguous ? 0 : state.type.rank(); axis-- > 0;) {
      switch (classify(state, axis)) {
        case Zero: view.strides[axis] = 0; break;
        case One: view.strides[axis] = 1; break;
        case Dense: view.strides[axis] = view.strides[axis + 1] * view.sizes[axis + 1]; break;
        case Other:
          view.strides[axis] = make_symbol(state.elements.strides[axis]);
          layouts.symbols.push_back(view.strides[axis]);
      }
    }
  }
  return layouts;
}

Key layout_key(std::span<const Tensor> inputs, SymbolValues& values) {
  Key key;
  for (const Tensor& input : inputs) {
    const TensorState& state = state_of(input);
    key.push_back(state.elements.contiguous ? 1 : 0);
    for (size_t axis = state.elements.contiguous ? 0 : state.type.rank(); axis-- > 0;) {
      key.push_back(classify(state, axis));
      if (key.back() == Other) values.push_back(state.elements.strides[axis]);
    }
  }
  return key;
}

}  // namespace gradfuse::detail::codegen
