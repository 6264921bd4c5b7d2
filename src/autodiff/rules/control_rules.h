#pragma once

#include "autodiff/sweep.h"

/// The derivatives of loops, branches, checkpoints and custom rules. An undefined tensor is zero.
namespace gradfuse::detail {

/// Runs a flattened graph, and then its backward pass. Gives the gradients of its inputs.
Tensors run_and_pull_back(const Graph& body, std::span<const Tensor> inputs, const Mask& active,
                          std::span<const Tensor> seeds);

/// Captures a backward pass of `body`. The graph takes the body's inputs, and then a gradient for
/// each output that is `seeded`. It gives the gradients of the `active` inputs.
Graph gradient_graph(
    const Graph& body, const Mask& active, const Mask& seeded,
    FunctionRef<Tensors(std::span<const Tensor> inputs, std::span<const Tensor> seeds)> pull_back);

/// Runs a flattened graph again, in forward mode. `in` has its inputs, and then the tangents of
/// those that are `given`. Gives the tangents of its outputs.
Tensors repeat_with_tangents(const Graph& body, std::span<const Tensor> in, const Mask& given);

/// The gradients of a control's `active` operands, from the `seeds` of its results.
Tensors pull_back_control(const Control& control, std::span<const Tensor> operands,
                          std::span<const Tensor> results, const Mask& active,
                          std::span<const Tensor> seeds);
Tensors pull_back_scan(const Control& scan, std::span<const Tensor> operands,
                       std::span<const Tensor> results, const Mask& active,
                       std::span<const Tensor> seeds);

Tensors pull_back_while(const Control& loop, std::span<const Tensor> operands,
                        std::span<const Tensor> results, const Mask& active,
                        std::span<const Tensor> seeds);

/// The tangents of its results.
Tensors push_forward_control(const Control& control, std::span<const Tensor> operands,
                             std::span<const Tensor> tangents);

}  // namespace gradfuse::detail
