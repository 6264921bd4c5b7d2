#pragma once

#include <optional>

#include "autodiff/rules/batching.h"

/// On a GPU, a `vmap` of a loop is best run with a thread for each example. That needs the function
/// of one example, which cannot be told from the batched form: there, a `while` asks whether any
/// example goes on. So it travels with that form, as `Control::per_example`, and each transform of
/// the batch is the same transform of one example.
///
/// Each of these returns nothing if its function does not suit a thread. The caller then works on
/// the batched form as usual.
namespace gradfuse::detail {

/// `evaluate_batched`, with the axis of examples in every result.
std::optional<Tensors> map_in_lanes(const Graph& function, Batch inputs, Dim size);

// These are as `pull_back_control`, `push_forward_control` and `call_control_batched`.
std::optional<Tensors> pull_back_lanes(const Control& control, std::span<const Tensor> operands,
                                       const Mask& active, std::span<const Tensor> seeds);
std::optional<Tensors> push_forward_lanes(const Control& control, std::span<const Tensor> operands,
                                          std::span<const Tensor> tangents);
std::optional<Tensors> batch_lanes(const Control& control, const Batch& operands,
                                   const MappedAxis& examples);

}  // namespace gradfuse::detail
