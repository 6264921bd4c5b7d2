#pragma once

#include <vector>

#include "autodiff/slice_gradients.h"
#include "core/tensor_state.h"
#include "ir/graph.h"

namespace gradfuse::detail {

using Mask = std::vector<bool>;

/// Whether a gradient would flow from `node` to one of its operands that is in `active`.
bool has_active_operand(const Node& node, const std::vector<bool>& active);

/// Adds `gradient` to `total`, which is undefined for a zero.
void accumulate(Tensor& total, const Tensor& gradient);

/// One step of reverse mode: passes the gradient of a primitive's node on to its `active` operands.
/// `values` holds what the rules need. A recording tape may grow `graph` and `values` meanwhile.
void pull_back_node(const Graph& graph, NodeId id, const std::vector<Tensor>& values,
                    const std::vector<bool>& active, std::vector<Tensor>& gradients,
                    SliceGradients& slices);

/// The nodes that depend on the `sources` by paths that have derivatives.
Mask spread_activity(const Graph& graph, Mask sources);
Mask active_nodes(const Graph& graph, const Mask& active_inputs);

/// The nodes that depend on some inputs in any way.
Mask dependent_nodes(const Graph& graph, const Mask& inputs);

/// Which tensors are there. The others stand for zeros.
Mask defined_among(std::span<const Tensor> tensors);
Tensor or_zeros(const Tensor& x, const TensorType& type);

/// Grows a mask of a loop's inputs until it has each carry whose next value `spread` reaches.
Mask over_all_steps(const Control& loop, Mask inputs, Mask (*spread)(const Graph&, const Mask&));

/// Reverse mode over a flattened graph whose nodes have `values`: the gradients of its inputs.
Tensors pull_back_graph(const Graph& graph, const std::vector<Tensor>& values,
                        const Mask& active_inputs, std::span<const Tensor> seeds);

/// Forward mode: the tangents of its outputs.
Tensors push_forward_graph(const Graph& graph, const std::vector<Tensor>& values,
                           std::span<const Tensor> tangents);

}  // namespace gradfuse::detail
