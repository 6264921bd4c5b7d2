#pragma once

#include <vector>

#include "backends/cpu/kernels/kernel_code.h"
#include "codegen/scalars/scalar_program.h"

namespace gradfuse::detail::cpu {

/// Where the elements of one port of a scalar program lie.
struct PortLayout {
  OpId memory;
  /// Of the first example.
  View part;
  Dim example_stride;

  Dim offset_of(int64_t position) const;
};

/// One piece of a scalar program's code.
struct ScalarTask {
  enum class Kind : uint8_t {
    Compute,  // Its one step.
    // Neighbours in memory. Each lane moves all of its own as one vector, and those are transposed.
    Load,
    Store,
  } kind;
  Scalars steps;
  /// For a store: the output, and the offset of the first element.
  size_t output = 0;
  Dim offset = 0;
};

/// The order in which a scalar program's code is generated.
struct ScalarOrder {
  ScalarOrder(const Op& op, const Target& target);

  /// Whether each use of a step does it again, since that takes one instruction.
  bool is_repeated(StepId id) const;

  const ScalarProgram& scalars;
  int lanes;
  std::vector<PortLayout> inputs, outputs;
  /// Each becomes a function of its own, since LLVM's time grows faster than a function does.
  std::vector<std::vector<ScalarTask>> parts;
};

/// The examples in one vector.
int lanes_for(const ScalarProgram& scalars, const Target& target);

/// About how many instructions a step takes for one vector.
int cost_of(const ScalarStep& step);

}  // namespace gradfuse::detail::cpu
