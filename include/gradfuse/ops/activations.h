#pragma once

#include <gradfuse/operand.h>
#include <gradfuse/ops/random.h>

namespace gradfuse {

/// `max(x, 0)`, with a gradient of 0 at 0.
GRADFUSE_API Tensor relu(const Operand& x);

struct LeakyReluOptions {
  StoredOperand negative_slope = 0.01;
};

/// `x` where it is positive, and `x * negative_slope` elsewhere.
GRADFUSE_API Tensor leaky_relu(const Operand& x, const LeakyReluOptions& options = {});

struct EluOptions {
  StoredOperand alpha = 1;
};

/// `x` where it is positive, and `alpha * expm1(x)` elsewhere.
GRADFUSE_API Tensor elu(const Operand& x, const EluOptions& options = {});

enum class GeluApproximation : uint8_t { None, Tanh };

struct GeluOptions {
  GeluApproximation approximate = GeluApproximation::None;
};

/// `x` times the probability that a normal number is below it.
GRADFUSE_API Tensor gelu(const Operand& x, const GeluOptions& options = {});

struct SoftplusOptions {
  StoredOperand beta = 1;
  /// Where `beta * x` is above this, the result is `x`.
  StoredOperand threshold = 20;
};

/// `log(1 + exp(beta * x)) / beta`.
GRADFUSE_API Tensor softplus(const Operand& x, const SoftplusOptions& options = {});

/// `1 / (1 + exp(-x))`, whose value and derivatives never overflow.
GRADFUSE_API Tensor sigmoid(const Operand& x);

/// `x * sigmoid(x)`.
GRADFUSE_API Tensor silu(const Operand& x);

/// `exp(x)` scaled to sum to 1 along `dim`.
GRADFUSE_API Tensor softmax(const Operand& x, int64_t dim);

/// The logarithm of `softmax`, without its underflow.
GRADFUSE_API Tensor log_softmax(const Operand& x, int64_t dim);

struct DropoutOptions {
  /// Unset: whether the phase is `Phase::Train`.
  std::optional<bool> training = {};
  std::optional<Generator> generator = {};
};

/// In training, zeroes each element with probability `p` and divides the others by `1 - p`.
GRADFUSE_API Tensor dropout(const Operand& x, double p = 0.5, const DropoutOptions& options = {});

}  // namespace gradfuse
