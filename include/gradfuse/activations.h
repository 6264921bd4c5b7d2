#pragma once

#include <gradfuse/operand.h>

namespace gradfuse {

/// `max(x, 0)`, with a gradient of 0 at 0.
GRADFUSE_API Tensor relu(const Operand& x);

struct LeakyReluOptions {
  double negative_slope = 0.01;
};

/// `x` where it is positive, and `x * negative_slope` elsewhere.
GRADFUSE_API Tensor leaky_relu(const Operand& x, const LeakyReluOptions& options = {});

/// `1 / (1 + exp(-x))`, whose value and derivatives never overflow.
GRADFUSE_API Tensor sigmoid(const Operand& x);

/// `x * sigmoid(x)`.
GRADFUSE_API Tensor silu(const Operand& x);

/// `exp(x)` scaled to sum to 1 along `dim`.
GRADFUSE_API Tensor softmax(const Operand& x, int64_t dim);

/// The logarithm of `softmax`, without its underflow.
GRADFUSE_API Tensor log_softmax(const Operand& x, int64_t dim);

}  // namespace gradfuse
