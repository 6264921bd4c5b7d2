#pragma once

#include <gradfuse/operand.h>

namespace gradfuse {

/// `max(x, 0)`, with a gradient of 0 at 0.
GRADFUSE_API Tensor relu(const Operand& x);

/// `exp(x)` scaled to sum to 1 along `dim`.
GRADFUSE_API Tensor softmax(const Operand& x, int64_t dim);

/// The logarithm of `softmax`, without its underflow.
GRADFUSE_API Tensor log_softmax(const Operand& x, int64_t dim);

}  // namespace gradfuse
