#pragma once

#include <gradfuse/operand.h>

namespace gradfuse {

/// How the losses of single examples are combined.
enum class Reduction : uint8_t { None, Mean, Sum };

struct CrossEntropyOptions {
  Reduction reduction = Reduction::Mean;
};

struct MseLossOptions {
  Reduction reduction = Reduction::Mean;
};

/// The negative log-likelihood of integer `labels` under the softmax of `logits`.
///
/// `logits` has shape (classes) or (batch, classes, ...), and `labels` the same without the class
/// axis. A label outside [0, classes) is an `IndexError`.
GRADFUSE_API Tensor cross_entropy(const Operand& logits, const Operand& labels,
                                  const CrossEntropyOptions& options = {});

/// The squared difference of two tensors of one shape.
GRADFUSE_API Tensor mse_loss(const Operand& input, const Operand& target,
                             const MseLossOptions& options = {});

}  // namespace gradfuse
