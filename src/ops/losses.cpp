#include <gradfuse/elementwise.h>
#include <gradfuse/losses.h>
#include <gradfuse/reductions.h>
#include <gradfuse/shape.h>

#include "ops/operands.h"
#include "ops/softmax.h"
#include "runtime/apply.h"
#include "runtime/composite.h"
#include "runtime/values.h"

namespace gradfuse {

using namespace detail;

namespace {

Tensor combine_losses(const Tensor& losses, int64_t reduction, DType dtype) {
  switch (static_cast<Reduction>(reduction)) {
    case Reduction::Mean: return cast(mean(losses), dtype);
    case Reduction::Sum: return cast(sum(losses), dtype);
    default: return cast(losses, dtype);
  }
}

size_t class_axis(const Tensor& logits) { return logits.dim() == 1 ? 0 : 1; }

/// The label's logit is picked by a masked sum, which unlike a gather fuses with the softmax.
Tensor cross_entropy_of(std::span<const Tensor> inputs, std::span<const int64_t> reduction) {
  const Tensor& logits = inputs[0];
  const size_t axis = class_axis(logits);
  const auto dim = static_cast<int64_t>(axis);
  const Tensor labels =
      apply(Prim::CheckIndex, {cast(inputs[1], int64)},
            {.axes = static_cast<int64_t>(IndexRole::Label), .sizes = logits.shape()[axis]});
  const Tensor is_label = positions_along(logits.shape(), axis) == unsqueeze(labels, dim);
  const Tensor shifted = shifted_logits(logits, dim);
  const Tensor losses = log(sum(exp(shifted), dim)) - sum(where(is_label, shifted, 0), dim);
  return combine_losses(losses, reduction[0], logits.dtype());
}

Tensor squared_error(std::span<const Tensor> inputs, std::span<const int64_t> reduction) {
  const DType dtype = promote_types(inputs[0].dtype(), inputs[1].dtype());
  const Tensor error =
      cast(inputs[0], working_dtype(dtype)) - cast(inputs[1], working_dtype(dtype));
  return combine_losses(square(error), reduction[0], dtype);
}

}  // namespace

Tensor cross_entropy(const Operand& logits, const Operand& labels,
                     const CrossEntropyOptions& options) {
  const OpScope op("cross_entropy", logits);
  const Tensor scores = logits.tensor();
  const Tensor classes = labels.tensor();
  require_floating(scores);
  if (is_floating_point(classes.dtype()) || classes.dtype() == bool_) {
    fail<DTypeError>("the labels must be integers, but got {}", type_of(classes));
  }
  if (scores.dim() == 0 || is_zero(scores.shape()[class_axis(scores)])) {
    fail<ShapeError>("the logits need at least one class, but got {}", type_of(scores));
  }
  Shape examples = scores.shape();
  examples.erase_at(class_axis(scores));
  if (classes.shape() != examples) {
    fail<ShapeError>("logits of {} need labels of shape {}, but got {}", type_of(scores), examples,
                     type_of(classes));
  }
  return composite("cross_entropy", cross_entropy_of, {scores, with_shape(classes, examples)},
                   Axes(static_cast<int64_t>(options.reduction)));
}

Tensor mse_loss(const Operand& input, const Operand& target, const MseLossOptions& options) {
  const OpScope op("mse_loss", input);
  const Tensor got = input.tensor();
  const Tensor wanted = target.tensor();
  require_floating(got);
  if (got.shape() != wanted.shape()) {
    fail<ShapeError>("the shapes must be equal, but got {} and {}", type_of(got), type_of(wanted));
  }
  return composite("mse_loss", squared_error, {got, with_shape(wanted, got.shape())},
                   Axes(static_cast<int64_t>(options.reduction)));
}

}  // namespace gradfuse
