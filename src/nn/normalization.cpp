#include <fmt/core.h>
#include <gradfuse/ops/elementwise.h>
#include <gradfuse/ops/factories.h>
#include <gradfuse/ops/normalization.h>
#include <gradfuse/ops/shape.h>
#include <gradfuse/training/layers.h>

#include "nn/common.h"

namespace gradfuse::nn {

using namespace common;

LayerNorm::LayerNorm(const Shape& normalized_shape, const LayerNormOptions& options)
    : normalized_shape(normalized_shape), eps(options.eps) {
  if (options.elementwise_affine) weight = filled("LayerNorm", normalized_shape, 1, options.dtype);
  if (options.elementwise_affine && options.bias)
    bias = filled("LayerNorm", normalized_shape, 0, options.dtype);
}

Tensor LayerNorm::forward(const Operand& x) const {
  return layer_norm(x, normalized_shape, {value_of(weight), value_of(bias), eps});
}

RMSNorm::RMSNorm(const Shape& normalized_shape, const RMSNormOptions& options)
    : normalized_shape(normalized_shape), eps(options.eps) {
  if (options.elementwise_affine) weight = filled("RMSNorm", normalized_shape, 1, options.dtype);
}

Tensor RMSNorm::forward(const Operand& x) const {
  return rms_norm(x, normalized_shape, {value_of(weight), eps});
}

GroupNorm::GroupNorm(int64_t num_groups, const Dim& num_channels, const GroupNormOptions& options)
    : num_groups(num_groups), eps(options.eps) {
  if (num_groups < 1 || num_channels % num_groups != 0) {
    throw ShapeError(fmt::format("GroupNorm: num_groups must divide {} channels, but got {}",
                                 to_string(num_channels), num_groups));
  }
  if (!options.affine) return;
  weight = filled("GroupNorm", num_channels, 1, options.dtype);
  bias = filled("GroupNorm", num_channels, 0, options.dtype);
}

Tensor GroupNorm::forward(const Operand& x) const {
  return group_norm(x, num_groups, {value_of(weight), value_of(bias), eps});
}

template <int Rank>
BatchNorm<Rank>::BatchNorm(const Dim& num_features, const BatchNormOptions& options)
    : eps(options.eps), momentum(options.momentum) {
  const std::string name = fmt::format("BatchNorm{}d", Rank);
  if (options.affine) {
    weight = filled(name, num_features, 1, options.dtype);
    bias = filled(name, num_features, 0, options.dtype);
  }
  if (!options.track_running_stats) return;
  const VariableOptions fixed{.trainable = false};
  running_mean = filled(name, num_features, 0, options.dtype, fixed);
  running_var = filled(name, num_features, 1, options.dtype, fixed);
  num_batches_tracked = Variable(zeros({}, {int64}), fixed);
}

template <int Rank>
Tensor BatchNorm<Rank>::forward(const Operand& x) const {
  if (const Tensor value = x.tensor(); value.dim() != Rank + 2 && (Rank != 1 || value.dim() != 2)) {
    throw ShapeError(fmt::format("BatchNorm{}d: needs {} axes, but got {}", Rank,
                                 Rank == 1 ? "2 or 3" : std::to_string(Rank + 2),
                                 to_string(value.shape())));
  }
  gradfuse::BatchNormOptions options{value_of(weight), value_of(bias), true, momentum, eps};
  if (!running_mean || !running_var) return batch_norm(x, {}, {}, options);
  const bool training = this->is_training();
  options.training = training;
  Tensor result = batch_norm(x, *running_mean, *running_var, options);
  if (training && num_batches_tracked) *num_batches_tracked += 1;
  return result;
}

template struct BatchNorm<1>;
template struct BatchNorm<2>;
template struct BatchNorm<3>;

template <int Rank>
InstanceNorm<Rank>::InstanceNorm(const Dim& num_features, const InstanceNormOptions& options)
    : eps(options.eps) {
  if (!options.affine) return;
  weight = filled("InstanceNorm", num_features, 1, options.dtype);
  bias = filled("InstanceNorm", num_features, 0, options.dtype);
}

template <int Rank>
Tensor InstanceNorm<Rank>::forward(const Operand& x) const {
  const Tensor value = x.tensor();
  if (value.dim() == Rank + 1) return squeeze(forward(unsqueeze(x, 0)), 0);
  if (value.dim() != Rank + 2)
    throw ShapeError(fmt::format("InstanceNorm{}d: needs {} axes, or {} with a batch, but got {}",
                                 Rank, Rank + 1, Rank + 2, detail::type_name(value)));
  return instance_norm(x, {}, {}, {.weight = value_of(weight), .bias = value_of(bias), .eps = eps});
}

template struct InstanceNorm<1>;
template struct InstanceNorm<2>;
template struct InstanceNorm<3>;

}  // namespace gradfuse::nn
