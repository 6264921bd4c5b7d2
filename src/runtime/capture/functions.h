#pragma once

#include "runtime/capture/memo.h"

/// From functions to graphs and back, for transforms.
namespace gradfuse::detail {

using TensorFunction = FunctionRef<Tensors(std::span<const Tensor>)>;

std::vector<TensorType> types_of(std::span<const Tensor> tensors);

/// A user's function, whose first inputs have `types`. The enclosing capture gets its guards.
Captured capture_function(const std::string& name, std::span<const TensorType> types,
                          TensorFunction function, Runs runs = Runs::AnyNumberOfTimes);

/// One of the library's own functions, which uses its inputs and nothing else. The graph is
/// flattened.
Graph capture_graph(std::span<const TensorType> types, TensorFunction function);

/// The value of each node, and of each output.
std::vector<Tensor> node_values(const Graph& graph, std::span<const Tensor> inputs);
Tensors evaluate(const Graph& graph, std::span<const Tensor> inputs);
/// The same as one step.
Tensors evaluate(const Captured& function, std::span<const Tensor> inputs);

/// Applies a control, in the caller's symbols, as one operation.
Tensors call_control(Control control, std::span<const Tensor> inputs);
/// The same, but a script may have the control already. The key need not have the inputs' types.
Tensors call_control(WriteKey write_key, std::span<const Tensor> inputs,
                     FunctionRef<Control()> make);

/// Which graph a captured function is, and where its inputs come from.
void add_function(MemoKey& key, const Captured& function);

/// Runs `use` on the inputs of a captured function, and then assigns the variables.
Tensors with_inputs(const Captured& function, std::span<const Tensor> arguments,
                    TensorFunction use);

inline Tensors followed_by(std::span<const Tensor> first, std::span<const Tensor> more) {
  Tensors all(first.begin(), first.end());
  all.append(more.begin(), more.end());
  return all;
}

}  // namespace gradfuse::detail
