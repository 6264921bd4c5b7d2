#pragma once

#include <gradfuse/compile.h>

#include "backends/cpu/standalone/standalone.h"
#include "runtime/capture/capture.h"

/// Captures a function as one self-contained graph, which runs without the function's own code.
/// `prepare` and export use this.
namespace gradfuse::detail {

struct WholeFunction {
  std::string name;
  Purpose purpose;
  /// Example arguments. Only their structure, and which leaves are variables, matter.
  const tree::Flat& example;
  CompiledCore::Body body;
};

/// The graph takes a value of each of `types`, and then what its feeds say. It gives each leaf of
/// the result, and then the assigned values. Compiled functions and nested regions become a part of
/// it.
Captured capture_whole(const WholeFunction& function, std::span<const TensorType> types,
                       const Shape& symbols);

/// Turns a graph into a case of standalone code, with the current values of its variables as
/// constants. It raises if the graph assigns a variable or draws random numbers.
cpu::Procedure::Case standalone_case(const std::string& name, Graph graph, const Feeds& feeds);

Prepared prepare_function(const std::string& name, const tree::Flat& arguments,
                          CompiledCore::Body body);

}  // namespace gradfuse::detail
