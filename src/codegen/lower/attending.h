#pragma once

#include "ir/graph.h"

namespace gradfuse::detail::codegen {

/// What an `OpKind::Attend` does: attention, or its gradient, without ever storing all the scores.
/// All its reads but the scale have the same axes of a batch, followed by those of a matrix.
struct Attending {
  /// The positions of its reads. The first ones are the inputs of `Attention`. The memory that it
  /// fills comes last, and has one more axis in front, which counts the `parts`.
  enum Operand : uint8_t {
    Queries,
    Keys,
    ValueRows,
    Scale,
    Mask,
    Factors,
    Result,
    // If there are several parts: the largest score of each query, and the sum of its weights.
    Largest,
    Total,
    // For the gradient, `Result` is an input too, and is followed by these.
    Seed = Largest,
    OfQueries,
    OfKeys,
    OfValues,
  };

  bool is_causal, is_gradient;
  /// So that a small batch gives many tasks, the blocks of keys are dealt out to this many parts,
  /// whose results are then combined. For the gradient, the blocks of queries are.
  int64_t parts = 1;

  /// Whether a call of `Attention`, or of something that is derived from it, has such a form.
  static bool suits(const attr::Call& call);
};

}  // namespace gradfuse::detail::codegen
