#pragma once

#include <vector>

#include "autodiff/sweep.h"
#include "runtime/dispatch/region.h"

/// The derivatives of a call. They split a region into a forward one, which also returns saved
/// values, and a backward or a tangent one. All are calls in turn, so derivatives of any order stay
/// compiled.
namespace gradfuse::detail {

/// For a call whose `active` inputs are followed. The region has further outputs to save, or is
/// null if none is needed. The mask tells which of the original outputs depend on those inputs.
std::shared_ptr<const Derived> forward_part(const Region& region, const Mask& active);

/// The gradients of the `active` operands of a node with several results, from the `seeds` of
/// those. It may be a primitive, or a call of a region or of a control. An undefined tensor is
/// zero, here and below.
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
