#pragma once

#include <array>
#include <unordered_map>
#include <vector>

#include "core/support/hash.h"
#include "ir/graph.h"

namespace gradfuse::detail::codegen {

using StepId = uint32_t;
/// The elements of a small tensor, in row-major order.
using Scalars = std::vector<StepId>;

/// One instruction of a `ScalarProgram`.
struct ScalarStep {
  enum class Kind : uint8_t {
    Constant,
    Example,      // The number of the example, as an `int64`.
    Load,         // Element `position` of the example's part of the input `input`.
    Fetch,        // (index) The same, but `index` steps further along `axis`.
    Map,          // `prim` of the operands. A `CheckIndex` is check number `position`.
    MultiplyAdd,  // (a, b, c)
  };
  Kind kind;
  DType dtype;
  Prim prim = Prim::Alias;
  SmallVector<StepId, 3> operands = {};
  Number value = {};
  uint32_t input = 0, axis = 0;
  int64_t position = 0;
};

/// Work on small tensors as arithmetic on their elements, with no loops. It is done for each of
/// several examples, which a target puts in the lanes of its vectors.
struct ScalarProgram {
  /// An operand or a result of the kernel. Each example has an equal run of `axis`, or all of it if
  /// that is `uncut`.
  struct Port {
    size_t position;
    int axis;
    /// Of one example's part.
    Shape shape;
  };
  /// A value that fails its check is replaced by 0, so that the run can safely go on.
  struct Check {
    Dim bound;
    CheckRole role;
    Origin origin;
  };

  Dim examples;
  std::vector<ScalarStep> steps = {};
  std::vector<Port> inputs = {}, outputs = {};
  /// The elements of each output.
  std::vector<Scalars> results = {};
  /// In the order in which their failures count.
  std::vector<Check> checks = {};

  /// Whether each step is a result, a check, or something that those are computed from.
  std::vector<bool> live_steps() const;
};

/// Adds steps to a program in their simplest form, and each only once.
///
/// Most products with the zeros of a constant or of a Jacobian's seeds vanish that way, though none
/// is taken for zero: `0 * inf` stays NaN. A step that can only be a zero or NaN is *idle*. A sum
/// adds its idle terms first, so that all the sums with the same ones share that work, as do all
/// the directions of a Jacobian that have not reached a value yet.
class ScalarBuilder {
 public:
  explicit ScalarBuilder(ScalarProgram& program) : program_(program) {}

  StepId add(ScalarStep step);
  StepId constant(DType dtype, const Number& value);
  StepId map(Prim prim, DType dtype, SmallVector<StepId, 3> operands);
  /// The same, with the dtype of the last operand.
  StepId apply(Prim prim, const SmallVector<StepId, 3>& operands);
  StepId select(StepId condition, StepId a, StepId b) {
    return apply(Prim::Where, {condition, a, b});
  }
  /// Combines `terms` with `Add`, `Mul`, `Maximum` or `Minimum`, as a reduction does.
  StepId reduce(Prim combine, DType dtype, Scalars terms);
  /// The sum of the products of pairs.
  StepId dot(DType dtype, std::span<const std::array<StepId, 2>> pairs);

  DType dtype_of(StepId id) const { return program_.steps[id].dtype; }
  /// Null unless the step is a constant.
  const Number* value_of(StepId id) const;

 private:
  bool equals(StepId id, double value) const;
  std::optional<StepId> fold(Prim prim, DType dtype, const SmallVector<StepId, 3>& operands);
  std::optional<Number> evaluate(Prim prim, const SmallVector<StepId, 3>& operands) const;

  ScalarProgram& program_;
  std::unordered_map<Key, StepId, KeyHash> known_;
  std::vector<bool> is_idle_;
};

}  // namespace gradfuse::detail::codegen
