#include <gradfuse/elementwise.h>
#include <gradfuse/losses.h>
#include <gradfuse/reductions.h>
#include <gradfuse/shape.h>

#include "ops/operands.h"
#include "ops/operation.h"
#include "ops/primitives.h"
#include "ops/softmax.h"
#include "runtime/apply.h"
#include "runtime/composite.h"
#include "runtime/values.h"

namespace gradfuse {

using namespace detail;

// In these composites, a weight that was not given is a 0-d one.

namespace {

/// `weights` has what each loss counts for in the mean.
Tensor combine_losses(const Tensor& losses, const Tensor& weights, int64_t reduction, DType dtype) {
  switch (static_cast<Reduction>(reduction)) {
    case Reduction::Mean:
      return cast(weights.defined() ? sum(losses) / sum(weights) : mean(losses), dtype);
    case Reduction::Sum: return cast(sum(losses), dtype);
    default: return cast(losses, dtype);
  }
}

size_t class_axis(const Tensor& logits) { return logits.dim() == 1 ? 0 : 1; }

/// The scores of the classes, and what they share. The inputs are the scores, the targets, the
/// weights and the smoothing. The settings are the reduction, and whether the scores are logits.
struct Classes {
  Classes(Inputs in, Settings settings)
      : axis(class_axis(in[0])), dim(static_cast<int64_t>(axis)), scores(widened(in[0])) {
    if (in[2].dim() > 0) weights = along_axis(widened(in[2]), scores.shape(), axis);
    if (settings[1] == 0) return;
    scores = shifted_logits(scores, dim);
    log_total = log(sum(exp(scores), dim));
  }

  /// The weighted negative log-probability of each class.
  Tensor surprises() const {
    const Tensor plain = unsqueeze(log_total, dim) - scores;
    return weights.defined() ? plain * weights : plain;
  }

  size_t axis;
  int64_t dim;
  Tensor scores, weights, log_total;
};

/// A last input is the label to ignore, and a last setting says whether there is smoothing. The
/// label's score is picked by a masked sum, which unlike a gather fuses with the softmax.
Tensor loss_of_labels(Inputs in, Settings settings) {
  const Classes classes(in, settings);
  const Shape& shape = classes.scores.shape();
  const Tensor counts = cast(in[1], int64) != in[4];
  const Tensor labels =
      checked(where(counts, cast(in[1], int64), 0), shape[classes.axis], CheckRole::Label);
  const Tensor is_label = positions_along(shape, classes.axis) == unsqueeze(labels, classes.dim);
  const auto of_label = [&](const Tensor& values) {
    return sum(where(is_label, values, 0), classes.dim);
  };

  Tensor losses = classes.log_total.defined() ? classes.log_total - of_label(classes.scores)
                                              : -of_label(classes.scores);
  Tensor weights = cast(counts, losses.dtype());
  if (classes.weights.defined()) {
    weights = where(counts, of_label(classes.weights), 0);
    losses = losses * weights;
  }
  if (settings[2] != 0)
    losses = losses * (1 - in[3]) + mean(classes.surprises(), classes.dim) * in[3];
  return combine_losses(where(counts, losses, 0), weights, settings[0], in[0].dtype());
}

Tensor loss_of_probabilities(Inputs in, Settings settings) {
  const Classes classes(in, settings);
  const Tensor targets = widened(in[1]) * (1 - in[3]) + in[3] / in[0].shape()[classes.axis];
  return combine_losses(sum(classes.surprises() * targets, classes.dim), {}, settings[0],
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
  const Tensor squares =
      square(cast(in[0], working_dtype(dtype)) - cast(in[1], working_dtype(dtype)));
  if (settings[1] == 0) return combine_losses(squares, {}, settings[0], dtype);
  return combine_losses(squares * widened(in[2]), widened(in[2]), settings[0], dtype);
}

/// The inputs are the logits, the targets, the weights and those of positive examples.
Tensor binary_loss(Inputs in, Settings reduction) {
  const Tensor x = cast(in[0], working_dtype(promote_types(in[0].dtype(), in[1].dtype())));
  const Tensor y = cast(in[1], x.dtype());
  // -log(sigmoid(x)) and -log(1 - sigmoid(x)) share this term. Unlike `abs`, the choices are smooth
  // at 0.
  const Tensor shared = log1p(exp(where(x < 0, x, -x)));
  const Tensor losses = cast(in[3], x.dtype()) * y * (shared - where(x < 0, x, 0)) +
                        (1 - y) * (shared + where(x < 0, 0, x));
  return combine_losses(losses * cast(in[2], x.dtype()), {}, reduction[0],
                        in[is_floating_point(in[1].dtype()) ? 1 : 0].dtype());
}

/// The target, under the input's shape.
Tensor matching_target(const Tensor& input, const Operand& target) {
  const Tensor wanted = target.tensor();
  if (!is_floating_point(wanted.dtype())) require_floating(input);
  if (input.shape() != wanted.shape()) {
    fail<ShapeError>("the shapes must be equal, but got {} and {}", type_of(input),
                     type_of(wanted));
  }
  return with_shape(wanted, input.shape());
}

}  // namespace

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
