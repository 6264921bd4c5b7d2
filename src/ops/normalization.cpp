#include <gradfuse/elementwise.h>
#include <gradfuse/normalization.h>
#include <gradfuse/reductions.h>
#include <gradfuse/shape.h>

#include <limits>

#include "ops/operands.h"
#include "ops/operation.h"
#include "ops/primitives.h"
#include "runtime/composite.h"
#include "runtime/phase.h"
#include "runtime/values.h"

namespace gradfuse {

using namespace detail;

namespace {

/// The inputs are the values, the weight, the bias and eps.
template <bool Centre>
Tensor normalize(Inputs in, Settings settings) {
  const Axes axes(settings.begin(), settings.end());
  Tensor x = widened(in[0]);
  if (Centre) x = x - mean(x, axes, {.keepdim = true});
  const Tensor scaled =
      x * rsqrt(mean(square(x), axes, {.keepdim = true}) + in[3]) * widened(in[1]);
  return cast(Centre ? scaled + widened(in[2]) : scaled, in[0].dtype());
}

Tensor over_last_axes(const char* name, CompositeBody body, const Tensor& x, const Shape& sizes,
                      const LayerNormOptions& options) {
  require_floating(x);
  const Shape& shape = x.shape();
  const size_t first = shape.size() - std::min(shape.size(), sizes.size());
  const Shape last(shape.begin() + first, shape.end());
  if (sizes.empty() || last != sizes) {
    fail<ShapeError>("normalized_shape must be the last sizes of {}, but got {}", type_of(x),
                     sizes);
  }
  Axes axes;
  for (size_t axis = first; axis < shape.size(); ++axis) axes.push_back(static_cast<int64_t>(axis));
  return composite(name, body,
                   {x, parameter("weight", options.weight, x, last, 1),
                    parameter("bias", options.bias, x, last, 0), setting(x, "eps", options.eps)},
                   axes);
}

/// The inputs are the values, and then for each channel the mean, the variance, the weight and the
/// bias, and then eps.
Tensor standardize(Inputs in, Settings) {
  const auto per_channel = [&](const Tensor& values) {
    return values.dim() == 0 ? values : along_axis(values, in[0].shape(), 1);
  };
  const Tensor scale = rsqrt(widened(in[2]) + in[5]) * widened(in[3]);
  return cast((widened(in[0]) - per_channel(widened(in[1]))) * per_channel(scale) +
                  per_channel(widened(in[4])),
              in[0].dtype());
}

Dim channels_of(const Tensor& x) {
  require_floating(x);
  if (x.dim() < 2) fail<ShapeError>("needs a batch axis and channels, but got {}", type_of(x));
  return x.size(1);
}

void move_toward(const RunningStatistic& running, const Tensor& before, const Tensor& now,
                 double momentum) {
  if (const Variable* variable = std::get_if<Variable>(&running)) {
    variable->assign(
        cast(widened(detach(before)) * (1 - momentum) + detach(now) * momentum, before.dtype()));
  }
}

}  // namespace

Tensor layer_norm(const Operand& x, const Shape& normalized_shape, const LayerNormOptions& given) {
  const LayerNormOptions options = with_variables_read(given);
  return operation("layer_norm", {x, normalized_shape, options}, [&] {
    return over_last_axes("layer_norm", normalize<true>, x.tensor(), normalized_shape, options);
  });
}

Tensor rms_norm(const Operand& x, const Shape& normalized_shape, const RmsNormOptions& given) {
  const RmsNormOptions options = with_variables_read(given);
  return operation("rms_norm", {x, normalized_shape, options}, [&] {
    const Tensor value = x.tensor();
    const double epsilon = value.dtype() == float64 ? std::numeric_limits<double>::epsilon()
                                                    : std::numeric_limits<float>::epsilon();
    return over_last_axes("rms_norm", normalize<false>, value, normalized_shape,
                          {.weight = options.weight, .eps = options.eps.value_or(epsilon)});
  });
}

Tensor group_norm(const Operand& x, int64_t num_groups, const GroupNormOptions& given) {
  const GroupNormOptions options = with_variables_read(given);
  return operation("group_norm", {x, num_groups, options}, [&] {
    const Tensor value = x.tensor();
    const Dim channels = channels_of(value);
    if (num_groups < 1 || channels % num_groups != 0) {
      fail<ShapeError>("num_groups must divide the channels of {}, but got {}", type_of(value),
                       num_groups);
    }
    const Dim members = channels / num_groups;
    const auto by_groups = [&](std::string_view role, const Tensor& tensor, double absent) {
      const Tensor values = parameter(role, tensor, value, channels, absent);
      return tensor.defined() ? with_shape(values, {num_groups, members, 1}) : values;
    };
    const Tensor groups = with_shape(
        value, {value.size(0), num_groups, members, product(std::span(value.shape()).subspan(2))});
    return with_shape(
        composite("group_norm", normalize<true>,
                  {groups, by_groups("weight", options.weight, 1),
                   by_groups("bias", options.bias, 0), setting(value, "eps", options.eps)},
                  Axes{2, 3}),
        value.shape());
  });
}

Tensor batch_norm(const Operand& x, const RunningStatistic& running_mean,
                  const RunningStatistic& running_var, const BatchNormOptions& given) {
  const BatchNormOptions options = with_variables_read(given);
  return operation("batch_norm", {x, running_mean, running_var, options}, [&] {
    const Tensor value = x.tensor();
    const Dim channels = channels_of(value);
    const bool training = is_training(options.training);
    const auto read = [&](std::string_view role, const RunningStatistic& running) {
      const Tensor now = std::visit([](const auto& held) -> Tensor { return held; }, running);
      if (!training && !now.defined()) fail("outside training it needs {}, but got none", role);
      if (training && now.defined() && running.index() == 0)
        fail("in training {} must be a variable, but got a tensor", role);
      return parameter(role, now, value, channels, 0);
    };
    const Tensor old_mean = read("running_mean", running_mean);
    const Tensor old_variance = read("running_var", running_var);
    const Tensor weight = parameter("weight", options.weight, value, channels, 1);
    const Tensor bias = parameter("bias", options.bias, value, channels, 0);
    const auto normalized = [&](const Tensor& centre, const Tensor& variance) {
      return composite("batch_norm", standardize,
                       {value, centre, variance, weight, bias, setting(value, "eps", options.eps)});
    };
    if (!training) return normalized(detach(old_mean), detach(old_variance));

    Axes others = in_order(value.shape().size());
    others.erase_at(1);
    const Dim count = value.size(0) * product(std::span(value.shape()).subspan(2));
    if (is_one(count))
      fail<ShapeError>("in training it needs more than one value for each channel, but got {}",
                       type_of(value));
    if (is_zero(count)) return normalized(weight, weight);
    const Tensor centre = mean(widened(value), others);
    const Tensor variance = var(widened(value), others, {.correction = 0});
    Tensor result = normalized(centre, variance);
    move_toward(running_mean, old_mean, centre, options.momentum);
    move_toward(running_var, old_variance, variance * count / (count - 1), options.momentum);
    return result;
  });
}

}  // namespace gradfuse
