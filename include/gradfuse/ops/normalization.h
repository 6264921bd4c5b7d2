#pragma once

#include <gradfuse/operand.h>

#include <optional>
#include <variant>

/// A weight or a bias has the shape `normalized_shape`, which repeats the input's last sizes, or
/// one element for each channel. Either may be left undefined.
namespace gradfuse {

struct LayerNormOptions {
  Tensor weight = {};
  Tensor bias = {};
  StoredOperand eps = 1e-5;
};

/// `(x - mean) / sqrt(variance + eps) * weight + bias`, with the biased variance.
GRADFUSE_API Tensor layer_norm(const Operand& x, const Shape& normalized_shape,
                               const LayerNormOptions& options = {});

struct RmsNormOptions {
  Tensor weight = {};
  /// Unset: the machine epsilon of `float64` for that dtype, and of `float32` for the others.
  std::optional<StoredOperand> eps = {};
};

/// `x / sqrt(mean(x * x) + eps) * weight`.
GRADFUSE_API Tensor rms_norm(const Operand& x, const Shape& normalized_shape,
                             const RmsNormOptions& options = {});

struct GroupNormOptions {
  Tensor weight = {};
  Tensor bias = {};
  StoredOperand eps = 1e-5;
};

/// Normalises each group of channels in each example of a (batch, channels, ...) tensor.
GRADFUSE_API Tensor group_norm(const Operand& x, int64_t num_groups,
                               const GroupNormOptions& options = {});

/// One element for each channel, or `{}` for none. Only a variable can be updated.
using RunningStatistic = std::variant<Tensor, Variable>;

struct BatchNormOptions {
  Tensor weight = {};
  Tensor bias = {};
  /// Unset: whether the phase is `Phase::Train`.
  std::optional<bool> training = {};
  double momentum = 0.1;
  StoredOperand eps = 1e-5;
};

/// Normalises each channel of a (batch, channels, ...) tensor. In training it uses the batch's
/// statistics, and moves the running ones toward them. Otherwise it uses the running ones.
GRADFUSE_API Tensor batch_norm(const Operand& x, const RunningStatistic& running_mean,
                               const RunningStatistic& running_var,
                               const BatchNormOptions& options = {});

struct NormalizeOptions {
  double p = 2;
  Axes dim = 1;
  StoredOperand eps = 1e-12;
};
/// Vectors along an axis, divided by their norms or by `eps` if that is larger.
GRADFUSE_API Tensor normalize(const Operand& x, const NormalizeOptions& options = {});

struct InstanceNormOptions {
  Tensor weight = {};
  Tensor bias = {};
  /// Otherwise it uses the running statistics, as `batch_norm` does outside training.
  bool use_input_stats = true;
  double momentum = 0.1;
  StoredOperand eps = 1e-5;
};
/// Normalises each channel of each example. Running statistics that are variables move toward the
/// means over the batch.
GRADFUSE_API Tensor instance_norm(const Operand& x, const RunningStatistic& running_mean = {},
                                  const RunningStatistic& running_var = {},
                                  const InstanceNormOptions& options = {});

}  // namespace gradfuse
