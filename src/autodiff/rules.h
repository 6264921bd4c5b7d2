#pragma once

#include "core/tensor_state.h"
#include "ir/graph.h"

namespace gradfuse::detail {

/// What a rule sees of one node. Of the values, it may use only those that it says it needs.
struct RuleInput {
  /// The gradient of the node's result.
  Tensor g;
  Tensors operands;
  Tensor result;
  /// The type of the operand whose gradient is wanted.
  TensorType type;
  Attributes attributes;
  /// Which operand that is.
  size_t position = 0;
};

/// A set of a node's values: a bit for each operand, and one for the result.
enum Needs : uint8_t { Nothing = 0, First = 1, Second = 2, Both = 3, Own = 8 };

/// The gradient of one operand. It is made of operations, so it can be differentiated in turn.
struct Rule {
  Tensor (*gradient)(const RuleInput&) = nullptr;
  unsigned needs = Nothing;

  bool needs_operand(size_t operand) const { return operand < 2 && ((needs >> operand) & 1U) != 0; }
  bool needs_result() const { return (needs & Own) != 0; }
};

/// Null if no gradient flows to that operand. Calls have no rule here.
const Rule* find_rule(Prim prim, size_t operand);

}  // namespace gradfuse::detail
