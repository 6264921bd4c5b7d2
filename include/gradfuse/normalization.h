#pragma once

#include <gradfuse/operand.h>

#include <optional>

/// Normalisations over the last axes, whose sizes `normalized_shape` repeats. A weight or a bias
/// has that shape, or is left undefined.
namespace gradfuse {

struct LayerNormOptions {
  Tensor weight = {};
  Tensor bias = {};
  double eps = 1e-5;
};

/// `(x - mean) / sqrt(variance + eps) * weight + bias`, with the biased variance.
GRADFUSE_API Tensor layer_norm(const Operand& x, const Shape& normalized_shape,
                               const LayerNormOptions& options = {});

struct RmsNormOptions {
  Tensor weight = {};
  /// Unset: the machine epsilon of `float64` for that dtype, and of `float32` for the others.
  std::optional<double> eps = {};
};

/// `x / sqrt(mean(x * x) + eps) * weight`.
GRADFUSE_API Tensor rms_norm(const Operand& x, const Shape& normalized_shape,
                             const RmsNormOptions& options = {});

}  // namespace gradfuse
