#pragma once

#include <vector>

#include "autodiff/activity.h"
#include "autodiff/rules/partial_gradients.h"
#include "core/tensor_state.h"
#include "ir/graph.h"

namespace gradfuse::detail {

/// Adds `gradient` to `total`, which is undefined for a zero.
void accumulate(Tensor& total, const Tensor& gradient);

/// The origin to give the operations that a node's rule applies, so that errors and profiles name
/// them as the gradient of the user's operation.
Origin backward_origin(const Node& node);

/// One step of reverse mode: passes the gradient of a primitive's node on to its `active` operands.
/// `values` holds what the rules need. A recording tape may grow `graph` and `values` meanwhile.
void pull_back_node(const Graph& graph, NodeId id, const std::vector<Tensor>& values,
                    const std::vector<bool>& active, std::vector<Tensor>& gradients,
                    PartialGradients& partial);

/// Whether each tensor is defined. An undefined one stands for zeros.
Mask defined_among(std::span<const Tensor> tensors);
Tensors those_defined(std::span<const Tensor> tensors);
/// The inverse of `those_defined`: it puts `values` where `mask` is true, and undefined tensors
/// elsewhere.
Tensors spread_over(const Mask& mask, std::span<const Tensor> values);
Tensor or_zeros(const Tensor& x, const TensorType& type);

/// Reverse mode over a flattened graph whose nodes have `values`: the gradients of its inputs.
Tensors pull_back_graph(const Graph& graph, const std::vector<Tensor>& values,
                        const Mask& active_inputs, std::span<const Tensor> seeds);

/// Forward mode: the tangents of its outputs.
Tensors push_forward_graph(const Graph& graph, const std::vector<Tensor>& values,
                           std::span<const Tensor> tangents);

}  // namespace gradfuse::detail
