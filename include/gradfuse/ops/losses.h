#pragma once

#include <gradfuse/operand.h>

namespace gradfuse {

/// How the losses of single examples are combined.
enum class Reduction : uint8_t { None, Mean, Sum };

struct CrossEntropyOptions {
  Reduction reduction = Reduction::Mean;
  /// One for each class. The mean over labels divides by the sum of their weights.
  Tensor weight = {};
  /// Examples with this label do not count.
  int64_t ignore_index = -100;
  /// The share of each target that is spread evenly over the classes. A number must be in [0, 1].
  StoredOperand label_smoothing = 0;
};

struct NllLossOptions {
  Reduction reduction = Reduction::Mean;
  Tensor weight = {};
  int64_t ignore_index = -100;
};

struct BinaryCrossEntropyOptions {
  Reduction reduction = Reduction::Mean;
  /// These broadcast to the input. The second weighs the positive examples alone.
  Tensor weight = {};
  Tensor pos_weight = {};
};

struct MseLossOptions {
  Reduction reduction = Reduction::Mean;
  /// One for each element. The mean divides by their sum.
  Tensor weight = {};
};

/// The negative log-likelihood of integer `labels` under the softmax of `logits`.
///
/// `logits` has shape (classes) or (batch, classes, ...), and `labels` the same without the class
/// axis. A label outside [0, classes) is an `IndexError`. The labels may instead be probabilities,
/// with the shape of `logits`.
GRADFUSE_API Tensor cross_entropy(const Operand& logits, const Operand& labels,
                                  const CrossEntropyOptions& options = {});

/// As `cross_entropy` with integer labels, for log-probabilities.
GRADFUSE_API Tensor nll_loss(const Operand& log_probabilities, const Operand& labels,
                             const NllLossOptions& options = {});

/// The cross-entropy of `target` and `sigmoid(logits)`, which have one shape.
GRADFUSE_API Tensor binary_cross_entropy_with_logits(const Operand& logits, const Operand& target,
                                                     const BinaryCrossEntropyOptions& options = {});

/// The squared difference of two tensors of one shape.
GRADFUSE_API Tensor mse_loss(const Operand& input, const Operand& target,
                             const MseLossOptions& options = {});

}  // namespace gradfuse
