#include "ops/networks/losses.h"

#include <gradfuse/ops/elementwise.h>
#include <gradfuse/ops/losses.h>
#include <gradfuse/ops/reductions.h>
#include <gradfuse/ops/shape.h>

#include <cfloat>

#include "ops/catalog/operation.h"
#include "ops/moments.h"
#include "ops/operands.h"
#include "ops/primitives.h"
#include "runtime/dispatch/apply.h"
#include "runtime/dispatch/composite.h"
#include "runtime/dispatch/values.h"

namespace gradfuse {

using namespace detail;

// In these composites, a weight that was not given is a 0-d one.

namespace {

/// Replaces an infinity or a NaN in `x` by 0 where its weight is 0. Their product would otherwise
/// be NaN.
Tensor unless_weightless(const Tensor& x, const Tensor& weights) {
  return where(logical_and(weights == 0, logical_not(isfinite(x))), 0, x);
}

Tensor weighted(const Tensor& x, const Tensor& weights) {
  return unless_weightless(x, weights) * weights;
}

Axes all_axes(const Tensor& x) { return in_order(x.shape().size()); }

/// What a mean divides by.
Operand total_weight(const Tensor& losses, const Tensor& weights) {
  return weights.defined() ? Operand(sum(weights)) : Operand(losses.numel());
}

/// `weights` has what each loss counts for in the mean.
Tensor combine_losses(const Tensor& losses, const Tensor& weights, int64_t reduction) {
  switch (static_cast<Reduction>(reduction)) {
    case Reduction::Mean: return average(losses, all_axes(losses), total_weight(losses, weights));
    case Reduction::Sum: return sum(losses);
    default: return losses;
  }
}

size_t class_axis(const Tensor& logits) { return logits.dim() == 1 ? 0 : 1; }

/// The class weights, which are the third input, broadcast to the shape of the scores. Undefined if
/// none were given.
Tensor class_weights(Inputs in) {
  return in[2].dim() > 0 ? along_axis(widened(in[2]), in[0].shape(), class_axis(in[0])) : Tensor();
}

/// The scores of the classes, with the maximum and the log-sum that a softmax of them needs. The
/// inputs are the scores, the targets, the weights and the smoothing. The settings are the
/// reduction, and whether the scores are logits.
struct Classes {
  /// An example that is not `counted`, or is `weightless`, must not make the loss NaN, whatever its
  /// scores are. The first kind gets zeros. The second keeps its finite scores, since the gradient
  /// of its weight depends on them.
  Classes(Inputs in, Settings settings, const Tensor& counted, const Tensor& weightless)
      : axis(class_axis(in[0])),
        dim(static_cast<int64_t>(axis)),
        scores(widened(in[0])),
        weights(class_weights(in)) {
    if (counted.defined()) scores = where(unsqueeze(counted, dim), scores, 0);
    if (weightless.defined()) {
      scores = where(logical_and(unsqueeze(weightless, dim), logical_not(isfinite(scores))),
                     scores.dtype() == float64 ? -DBL_MAX : -FLT_MAX, scores);
    }
    if (settings[1] == 0) return;
    peak = amax(detach(scores), dim);
    log_total = log(sum(exp(scores - unsqueeze(peak, dim)), dim));
  }

  /// Half the negative log-probability of `score`, which is one score for each example or all of
  /// them. It is halved because the whole may overflow even though the mean over the examples fits.
  /// Callers double the final loss.
  Tensor half_surprise(const Tensor& score) const {
    if (!peak.defined()) return score * -0.5;
    const auto half = [&](const Tensor& x) {
      return (score.dim() > x.dim() ? unsqueeze(x, dim) : x) * 0.5;
    };
    return (half(peak) - half(score)) + half(log_total);
  }

  Tensor weighted_half_surprises() const {
    return weights.defined() ? weighted(half_surprise(scores), weights) : half_surprise(scores);
  }

  size_t axis;
  int64_t dim;
  Tensor scores, weights, peak, log_total;
};

/// A last input is the label to ignore, and a last setting says whether there is smoothing. The
/// label's score is picked by a masked sum, which unlike a gather fuses with the softmax.
Tensor loss_of_labels(Inputs in, Settings settings) {
  const Tensor counts = as_int64(in[1]) != in[4];
  const Shape& shape = in[0].shape();
  const size_t axis = class_axis(in[0]);
  const auto dim = static_cast<int64_t>(axis);
  const Tensor labels = checked(where(counts, as_int64(in[1]), 0), shape[axis], CheckRole::Label);
  const Tensor is_label = positions_along(shape, axis) == unsqueeze(labels, dim);
  const auto of_label = [&](const Tensor& values) { return sum(where(is_label, values, 0), dim); };

  const bool has_weights = class_weights(in).defined();
  const Tensor weights = has_weights ? where(counts, of_label(class_weights(in)), 0)
                                     : cast(counts, working_dtype(in[0].dtype()));
  const Classes classes(in, settings, counts,
                        has_weights && settings[2] == 0 ? weights == 0 : Tensor());
  Tensor halves = classes.half_surprise(of_label(classes.scores));
  if (has_weights) halves = weighted(halves, weights);
  if (settings[2] != 0) {
    halves = weighted(halves, 1 - in[3]) +
             weighted(mean(classes.weighted_half_surprises(), classes.dim), in[3]);
  }
  return cast(combine_losses(where(counts, halves, 0), weights, settings[0]) * 2, in[0].dtype());
}

Tensor loss_of_probabilities(Inputs in, Settings settings) {
  const size_t axis = class_axis(in[0]);
  const Tensor targets = widened(in[1]) * (1 - in[3]) + in[3] / in[0].shape()[axis];
  const Tensor weights = class_weights(in);
  const Tensor shares = weights.defined() ? targets * weights : targets;
  const Classes classes(in, settings, {}, logical_not(any(shares, static_cast<int64_t>(axis))));
  const Tensor halves = sum(weighted(classes.weighted_half_surprises(), targets), classes.dim);
  return cast(combine_losses(halves, {}, settings[0]) * 2,
              promote_types(in[0].dtype(), in[1].dtype()));
}

Tensor class_loss(const Tensor& scores, const Tensor& targets, const CrossEntropyOptions& options,
                  bool logits) {
  require_floating(scores);
  if (scores.dim() == 0 || is_zero(scores.shape()[class_axis(scores)])) {
    fail<ShapeError>("the {} need at least one class, but got {}", logits ? "logits" : "scores",
                     type_of(scores));
  }
  const std::optional<double> share = plain_value(options.label_smoothing);
  if (share && (!(*share >= 0) || *share > 1))
    fail("label_smoothing must be in [0, 1], but got {}", *share);
  const Tensor weights =
      parameter("weight", options.weight, scores, scores.shape()[class_axis(scores)], 1);
  const Tensor smoothing = setting(scores, "label_smoothing", options.label_smoothing);
  const Axes settings = {static_cast<int64_t>(options.reduction), logits ? 1 : 0,
                         share == 0.0 ? 0 : 1};
  if (logits && is_floating_point(targets.dtype()) && targets.shape() == scores.shape()) {
    if (options.ignore_index >= 0)
      fail("probabilities have no label to ignore, but got the ignore_index {}",
           options.ignore_index);
    return composite("cross_entropy", loss_of_probabilities,
                     {scores, with_shape(targets, scores.shape()), weights, smoothing}, settings);
  }

  if (is_floating_point(targets.dtype()) || targets.dtype() == bool_) {
    fail<DTypeError>("the labels must be integers{}, but got {}",
                     logits ? ", or probabilities in the shape of the logits" : "",
                     type_of(targets));
  }
  Shape examples = scores.shape();
  examples.erase_at(class_axis(scores));
  if (targets.shape() != examples && !(examples.empty() && targets.shape() == Shape(1))) {
    fail<ShapeError>("{} of {} need labels of shape {}, but got {}", logits ? "logits" : "scores",
                     type_of(scores), examples, type_of(targets));
  }
  return composite("class_loss", loss_of_labels,
                   {scores, with_shape(targets, examples), weights, smoothing,
                    constant({int64}, options.ignore_index)},
                   settings);
}

/// The inputs are both tensors and the weights. A second setting says whether those were given.
Tensor squared_error(Inputs in, Settings settings) {
  const DType dtype = promote_types(in[0].dtype(), in[1].dtype());
  const Tensor weights = settings[1] != 0 ? widened(in[2]) : Tensor();
  Tensor errors = cast(in[0], working_dtype(dtype)) - cast(in[1], working_dtype(dtype));
  if (weights.defined()) errors = unless_weightless(errors, weights);
  const auto losses = [&](const Tensor& each) {
    return weights.defined() ? each * (each * weights) : square(each);
  };
  Tensor plain = cast(combine_losses(losses(errors), weights, settings[0]), dtype);
  const auto reduction = static_cast<Reduction>(settings[0]);
  if (reduction == Reduction::None) return plain;

  const Moments moments = about_zero(errors, all_axes(errors));
  const Tensor scale = with_shape(moments.scale, {});
  Tensor total = sum(losses(moments.deviations()));
  if (reduction == Reduction::Mean) total = total / total_weight(errors, weights);
  return with_slope_of(cast(total / scale / scale, dtype), plain);
}

/// The inputs are the logits, the targets, the weights and those of positive examples.
Tensor binary_loss(Inputs in, Settings reduction) {
  const DType dtype = working_dtype(promote_types(in[0].dtype(), in[1].dtype()));
  const Tensor weights = cast(in[2], dtype);
  const Tensor x = unless_weightless(cast(in[0], dtype), weights);
  const Tensor y = unless_weightless(cast(in[1], dtype), weights);
  // -log(sigmoid(x)) and -log(1 - sigmoid(x)) share this term. It uses `where` because `abs` has a
  // slope of 0 at 0, which would give a wrong gradient there.
  const Tensor shared = log1p(exp(where(x < 0, x, -x)));
  const Tensor losses = weighted(shared - where(x < 0, x, 0), cast(in[3], dtype) * y) +
                        weighted(shared + where(x < 0, 0, x), 1 - y);
  return cast(combine_losses(losses * weights, {}, reduction[0]),
              in[is_floating_point(in[1].dtype()) ? 1 : 0].dtype());
}

}  // namespace

Tensor detail::matching_target(const Tensor& input, const Operand& target) {
  const Tensor wanted = target.tensor();
  if (!is_floating_point(wanted.dtype())) require_floating(input);
  if (input.shape() != wanted.shape()) {
    fail<ShapeError>("the shapes must be equal, but got {} and {}", type_of(input),
                     type_of(wanted));
  }
  return with_shape(wanted, input.shape());
}

Tensor detail::reduced_losses(const Tensor& losses, Reduction reduction) {
  return cast(combine_losses(losses, {}, static_cast<int64_t>(reduction)), losses.dtype());
}

Tensor cross_entropy(const Operand& logits, const Operand& labels,
                     const CrossEntropyOptions& given) {
  const CrossEntropyOptions options = with_variables_read(given);
  return operation("cross_entropy", {logits, labels, options}, [&] {
    return class_loss(logits.tensor(), labels.tensor(), options, /*logits=*/true);
  });
}

Tensor nll_loss(const Operand& log_probabilities, const Operand& labels,
                const NllLossOptions& options) {
  return operation("nll_loss", {log_probabilities, labels, options}, [&] {
    return class_loss(log_probabilities.tensor(), labels.tensor(),
                      {options.reduction, options.weight, options.ignore_index}, /*logits=*/false);
  });
}

Tensor mse_loss(const Operand& input, const Operand& target, const MseLossOptions& options) {
  return operation("mse_loss", {input, target, options}, [&] {
    const Tensor got = input.tensor();
    return composite(
        "mse_loss", squared_error,
        {got, matching_target(got, target),
         parameter("weight", options.weight, got, got.shape(), 1)},
        Axes{static_cast<int64_t>(options.reduction), options.weight.defined() ? 1 : 0});
  });
}

Tensor binary_cross_entropy_with_logits(const Operand& logits, const Operand& target,
                                        const BinaryCrossEntropyOptions& options) {
  return operation("binary_cross_entropy_with_logits", {logits, target, options}, [&] {
    const Tensor x = logits.tensor();
    const auto weights = [&](std::string_view role, const Tensor& given) {
      return given.defined() ? broadcast_checked(role, given, x.shape()) : setting(x, 1);
    };
    return composite("binary_cross_entropy", binary_loss,
                     {x, matching_target(x, target), weights("weight", options.weight),
                      weights("pos_weight", options.pos_weight)},
                     Axes(static_cast<int64_t>(options.reduction)));
  });
}

}  // namespace gradfuse
