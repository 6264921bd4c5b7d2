#pragma once

#include "autodiff/sweep.h"

/// The derivatives of `Control::Kind::Implicit`.
namespace gradfuse::detail {

/// The first body of such a control, which gives its last `unknowns` inputs as they are.
Graph passing_on(std::span<const TensorType> inputs, size_t unknowns);

Tensors pull_back_root(const Control& root, std::span<const Tensor> operands, const Mask& active,
                       std::span<const Tensor> seeds);
Tensors push_forward_root(const Control& root, std::span<const Tensor> operands,
                          std::span<const Tensor> tangents);

}  // namespace gradfuse::detail
