#pragma once

#include <gradfuse/compile.h>

#include "backends/cpu/standalone/standalone.h"
#include "runtime/capture/capture.h"

/// Functions as single graphs, which outlive their code.
namespace gradfuse::detail {

struct WholeFunction {
  std::string name;
  Purpose purpose;
  /// Only its structure, and which leaves are variables, count.
  const tree::Flat& example;
  CompiledCore::Body body;
};

/// The graph takes a value of each of `types`, and then what its feeds say. It gives each leaf of
/// the result, and then the assigned values. Compiled functions and nested regions become a part of
/// it.
Captured capture_whole(const WholeFunction& function, std::span<const TensorType> types,
                       const Shape& symbols);

/// With the values that the variables have now. It raises if there are assignments or draws.
cpu::Procedure::Case standalone_case(const std::string& name, Graph graph, const Feeds& feeds);

Prepared prepare_function(const std::string& name, const tree::Flat& arguments,
                          CompiledCore::Body body);

}  // namespace gradfuse::detail
