#pragma once

#include <vector>

#include "autodiff/sweep.h"
#include "runtime/dispatch/region.h"

/// The derivatives of a call. They split a region into a forward one, which also returns saved
/// values, and a backward or a tangent one. All are calls in turn, so derivatives of any order stay
/// compiled.
namespace gradfuse::detail {

/// The forward half of a call whose `active` inputs are differentiated. Its region also returns the
/// values to save for the derivative, and is null if the original region will do. Its mask tells
/// which of the original outputs depend on those inputs.
std::shared_ptr<const Derived> forward_part(const Region& region, const Mask& active);

/// Reverse mode for a node with several results: a primitive, or a call of a region or a control.
/// `seeds` are the gradients of the results, and it returns those of the `active` operands. An
/// undefined tensor means zero, here and below.
Tensors pull_back_several(const Node& node, std::span<const Tensor> operands,
                          std::span<const Tensor> results, const Mask& active,
                          std::span<const Tensor> seeds);

/// The tangents of at least the `wanted` results.
Tensors push_forward_several(const Node& node, std::span<const Tensor> operands,
                             std::span<const Tensor> results, std::span<const Tensor> tangents,
                             const Mask& wanted);

/// Whether one of the `seeded` outputs is computed from output number `output`.
bool feeds_another_output(const Region& region, size_t output, const Mask& seeded);

}  // namespace gradfuse::detail
