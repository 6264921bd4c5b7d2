#pragma once

#include "runtime/capture/memo.h"

/// From functions to graphs and back, for transforms.
namespace gradfuse::detail {

using TensorFunction = FunctionRef<Tensors(std::span<const Tensor>)>;

std::vector<TensorType> types_of(std::span<const Tensor> tensors);

/// Captures a user's function, whose first inputs have `types`. Its guards are passed on to the
/// enclosing capture.
Captured capture_function(const std::string& name, std::span<const TensorType> types,
                          TensorFunction function, Runs runs = Runs::AnyNumberOfTimes);

/// Captures one of the library's own functions, which must use its inputs and nothing else. The
/// graph is flattened.
Graph capture_graph(std::span<const TensorType> types, TensorFunction function);
/// The same for a variant of a function that has been captured before, and whose guards are known
/// to hold. The variant may compare the same sizes.
Graph capture_variant(std::span<const TensorType> types, TensorFunction function);

/// These apply a graph's nodes one by one. The first returns the value of every node, and the
/// second only the outputs.
std::vector<Tensor> node_values(const Graph& graph, std::span<const Tensor> inputs);
Tensors evaluate(const Graph& graph, std::span<const Tensor> inputs);
/// Evaluates a captured function as one memo, so that a call which follows a script can skip it.
Tensors evaluate(const Captured& function, std::span<const Tensor> inputs);

/// Applies a control, in the caller's symbols, as one operation. It is for rules and composites,
/// whose sizes are `lasting`. A public operation needs the next function.
Tensors call_control(Control control, std::span<const Tensor> inputs);
/// The same, but `make` is skipped if the script has a control for this key. The inputs' types are
/// added to the key, so `write_key` need not write them.
Tensors call_control(WriteKey write_key, std::span<const Tensor> inputs,
                     FunctionRef<Control()> make);

/// Adds a captured function to a memo's key: its script, and where its inputs come from.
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
