#pragma once

#include <gradfuse/ops/losses.h>

namespace gradfuse::detail {

/// The target, checked to have the input's shape, and with its sizes written as the input's are.
Tensor matching_target(const Tensor& input, const Operand& target);

/// The mean or the sum of all the losses, or those themselves.
Tensor reduced_losses(const Tensor& losses, Reduction reduction);

}  // namespace gradfuse::detail
