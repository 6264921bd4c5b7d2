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
  /// For a primitive with several results, these take the place of `g` and `result`. A gradient may
  /// be undefined, which means zero. Such a rule may use all operands and all results.
  std::span<const Tensor> gradients = {}, results = {};
  /// For a part of a concatenation, where it starts.
  Dim start = 0;
};

/// Which values of the forward pass a rule reads, and so which a tape must keep. There is a bit for
/// each of the first four operands, and `Own` for the node's result. `Factors` are the last two
/// operands of a solve.
enum Needs : uint8_t { Nothing = 0, First = 1, Second = 2, Both = 3, Factors = 12, Own = 16 };

/// The gradient of one operand. It is made of operations, so it can be differentiated in turn.
struct Rule {
  Tensor (*gradient)(const RuleInput&) = nullptr;
  unsigned needs = Nothing;

  bool needs_operand(size_t operand) const { return operand < 4 && ((needs >> operand) & 1U) != 0; }
  bool needs_result() const { return (needs & Own) != 0; }
};

/// In which operands a primitive is linear.
enum class Linear : uint8_t {
  InNone,
  InAllTogether,  // In all those that have a rule, as a sum is.
  InEach,         // In each while the other stays fixed, as a product is.
  InFirst,
  InSecond,
};

/// A forward-mode rule. It gives what the tangent of one operand, passed as `in.g`, adds to the
/// tangent of result number `result`, whose type is `type`. An undefined tensor means zero.
using TangentRule = Tensor (*)(Prim prim, RuleInput in, const TensorType& type, size_t result);

struct Batch;
struct MappedAxis;

/// A `vmap` rule. At least one operand has a further first axis of examples, and every result must
/// have that axis.
using BatchingRule = Tensors (*)(Prim prim, const Batch& in, Attributes attributes,
                                 const MappedAxis& examples);

/// One row of the table in `rules.cpp`: all that the transforms know of a primitive.
struct PrimRules {
  Prim prim;
  Linear linear;
  /// For each of the first operands. A variadic primitive has one for all.
  std::array<Rule, 3> gradients;
  /// Null if no gradient flows, or if the primitive is linear and forward mode simply applies it to
  /// the tangents of all its operands.
  TangentRule tangent;
  /// Null if it has no operands.
  BatchingRule batching;
};

/// Calls and `Result` have an empty row. `call_rule.h` has their derivatives.
const PrimRules& rules_of(Prim prim);

/// Null if no gradient flows to that operand.
const Rule* find_rule(Prim prim, size_t operand);

}  // namespace gradfuse::detail
