#include <gradfuse/ops/elementwise.h>
#include <gradfuse/ops/normalization.h>
#include <gradfuse/ops/reductions.h>
#include <gradfuse/ops/shape.h>

#include <limits>
#include <utility>

#include "ops/catalog/operation.h"
#include "ops/moments.h"
#include "ops/operands.h"
#include "ops/primitives.h"
#include "ops/toolkit.h"
#include "runtime/dispatch/composite.h"
#include "runtime/dispatch/values.h"
#include "runtime/phase.h"

namespace gradfuse {

using namespace detail;

namespace {

/// The deviations times `factor`, in the working dtype.
Tensor scaled_deviations(const Moments& moments, const Tensor& factor, bool centre) {
  const Tensor& shifted = moments.shifted;
  if (shifted.dtype() == float64) return moments.deviations() * factor;
  // The factor and the offset may be outside the range of `float32`. Moving a power of two from the
  // factor to the deviations brings both inside it.
  const auto either = [&](double if_tiny, double otherwise) {
    return where(factor < 0x1p-32, if_tiny, constant({float64}, otherwise));
  };
  const Tensor step = either(0x1p-32, 0x1p64);
  const Tensor near = shifted * cast(step, float32);
  return (centre ? near - cast(moments.offset * step, float32) : near) *
         cast(factor * either(0x1p32, 0x1p-64), float32);
}

/// `x` over the root of its mean square plus `eps`, after its mean is taken off if `Centre` is set.
/// The result has the working dtype, and the moments have no gradient.
template <bool Centre>
std::pair<Tensor, Moments> standard_scores(const Tensor& x, const Axes& axes, const Tensor& eps) {
  const Tensor wide_eps = cast(eps, float64);
  const Moments moments = (Centre ? about_mean : about_zero)(detach(x), axes, sqrt(abs(wide_eps)));
  const Tensor& scale = moments.scale;
  const Dim count = count_along(x, axes);
  const Tensor factor = detach(
      rsqrt(moments.squares * (constant({float64}, 1.0) / count) + wide_eps * scale * scale));

  // Normalising gives the same result if its input is shifted or scaled. So the derivatives can be
  // those of the plain formula applied to the result itself. There the mean is 0 and the divisor is
  // 1, so nothing can overflow.
  const DType dtype = working_dtype(x.dtype());
  const Tensor stretch = cast(factor * scale, dtype);
  const Tensor y = with_slope_of(scaled_deviations(moments, factor, Centre), widened(x) * stretch);
  const auto mean_of = [&](const Tensor& terms) {
    return sum(terms, axes, {.keepdim = true}) / count;
  };
  const auto divided = [&](const Tensor& values, const Tensor& variance) {
    return values *
           rsqrt(with_slope_of(constant({dtype}, 1.0), variance + eps * stretch * stretch));
  };
  if (!Centre) return {divided(y, mean_of(square(y))), moments};
  const Tensor centre = with_slope_of(constant({dtype}, 0.0), mean_of(y));
  return {divided(y - centre, mean_of(square(y)) - square(centre)), moments};
}

/// The inputs are the values, the weight, the bias and eps.
template <bool Centre>
Tensor standardized(Inputs in, Settings settings) {
  const Axes axes(settings.begin(), settings.end());
  const Tensor scaled = standard_scores<Centre>(in[0], axes, in[3]).first * widened(in[1]);
  return cast(Centre ? scaled + widened(in[2]) : scaled, in[0].dtype());
}

Tensor per_channel(const Tensor& values, const Tensor& x) {
  return values.dim() == 0 ? values : along_axis(values, x.shape(), 1);
}

/// The inputs are those of `standardized`. It also gives each channel's mean and unbiased variance.
Tensors normalize_batch(Inputs in, Settings settings) {
  const Axes axes(settings.begin(), settings.end());
  const Tensor& x = in[0];
  const auto [scores, moments] = standard_scores<true>(x, axes, in[3]);
  const Tensor variance =
      moments.squares / (count_along(x, axes) - 1) / moments.scale / moments.scale;
  return {cast(scores * per_channel(widened(in[1]), x) + per_channel(widened(in[2]), x), x.dtype()),
          without_axes(moments.mean, axes), without_axes(variance, axes)};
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
  const Tensor& x = in[0];
  const Tensor scale = rsqrt(widened(in[2]) + in[5]) * widened(in[3]);
  return cast((widened(x) - per_channel(widened(in[1]), x)) * per_channel(scale, x) +
                  per_channel(widened(in[4]), x),
              x.dtype());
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
    return over_last_axes("layer_norm", standardized<true>, x.tensor(), normalized_shape, options);
  });
}

Tensor rms_norm(const Operand& x, const Shape& normalized_shape, const RmsNormOptions& given) {
  const RmsNormOptions options = with_variables_read(given);
  return operation("rms_norm", {x, normalized_shape, options}, [&] {
    const Tensor value = x.tensor();
    const double epsilon = value.dtype() == float64 ? std::numeric_limits<double>::epsilon()
                                                    : std::numeric_limits<float>::epsilon();
    return over_last_axes("rms_norm", standardized<false>, value, normalized_shape,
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
        composite("group_norm", standardized<true>,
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
    const Tensor eps = setting(value, "eps", options.eps);
    const auto normalized = [&](const Tensor& centre, const Tensor& variance) {
      return composite("batch_norm", standardize, {value, centre, variance, weight, bias, eps});
    };
    if (!training) return normalized(detach(old_mean), detach(old_variance));

    Axes others = in_order(value.shape().size());
    others.erase_at(1);
    const Dim count = value.size(0) * product(std::span(value.shape()).subspan(2));
    if (is_one(count))
      fail<ShapeError>("in training it needs more than one value for each channel, but got {}",
                       type_of(value));
    if (is_zero(count)) return normalized(weight, weight);
    const Tensors results =
        composite_of_several("batch_norm", normalize_batch, {value, weight, bias, eps}, others);
    move_toward(running_mean, old_mean, results[1], options.momentum);
    move_toward(running_var, old_variance, results[2], options.momentum);
    return results[0];
  });
}

Tensor normalize(const Operand& x, const NormalizeOptions& given) {
  const NormalizeOptions options = with_variables_read(given);
  return operation("normalize", {x, options}, [&] {
    const Tensor value = x.tensor(), wide = widened(value);
    const Tensor size = linalg::vector_norm(wide, options.dim, {options.p, /*keepdim=*/true});
    return cast(wide / maximum(size, setting(size, "eps", options.eps)), value.dtype());
  });
}

Tensor instance_norm(const Operand& x, const RunningStatistic& running_mean,
                     const RunningStatistic& running_var, const InstanceNormOptions& given) {
  const InstanceNormOptions options = with_variables_read(given);
  return operation("instance_norm", {x, running_mean, running_var, options}, [&] {
    const Tensor value = x.tensor();
    const Dim channels = channels_of(value);
    if (!options.use_input_stats)
      return batch_norm(value, running_mean, running_var,
                        {options.weight, options.bias, false, 0, options.eps});
    const Shape shape = {value.size(0), channels, product(std::span(value.shape()).subspan(2))};
    if (is_one(shape[2]))
      fail<ShapeError>("needs more than one value for each channel of an example, but got {}",
                       type_of(value));
    const Tensor rows = with_shape(value, shape);
    const auto follow = [&](const RunningStatistic& running, FunctionRef<Tensor()> of_each) {
      if (const Variable* variable = std::get_if<Variable>(&running))
        move_toward(running, parameter("running statistic", *variable, value, channels, 0),
                    mean(of_each(), 0), options.momentum);
    };
    follow(running_mean, [&] { return mean(widened(rows), 2); });
    follow(running_var, [&] { return var(widened(rows), 2); });
    const auto spread = [&](std::string_view role, const Tensor& given, double absent) {
      return per_channel(parameter(role, given, value, channels, absent), rows);
    };
    return with_shape(
        composite("instance_norm", standardized<true>,
                  {rows, spread("weight", options.weight, 1), spread("bias", options.bias, 0),
                   setting(value, "eps", options.eps)},
                  Axes(2)),
        value.shape());
  });
}

}  // namespace gradfuse
