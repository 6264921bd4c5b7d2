#pragma once

#include <gradfuse/detail/function_ref.h>

#include <vector>

#include "codegen/scalars/scalar_program.h"

namespace gradfuse::detail::codegen {

/// A part of a graph that runs as one kernel on scalars. Its graph has the nodes that it replaces.
class ScalarKernel final : public Subgraph {
 public:
  ScalarKernel(Graph graph, ScalarProgram program)
      : Subgraph("scalars", std::move(graph)), program_(std::move(program)) {}

  const ScalarProgram& program() const { return program_; }

 private:
  ScalarProgram program_;
};

/// What the search for such kernels asks of a target. Costs are in instructions.
struct ScalarCosts {
  /// What each node of a graph costs in the kernels that it would otherwise be in.
  FunctionRef<std::vector<double>(const Graph&)> of_nodes;
  FunctionRef<double(const ScalarProgram&)> of_program;
};

struct ScalarizedGraph {
  Graph graph;
  /// For each node, those of the original graph that it stands for.
  std::vector<std::vector<NodeId>> origins;
};

/// Replaces the parts of an optimised graph that work on small tensors, or on a batch of them, by
/// calls of `ScalarKernel`s, where that costs less. Returns nothing if it replaces none.
std::optional<ScalarizedGraph> scalarize(const Graph& graph, const ScalarCosts& costs);

}  // namespace gradfuse::detail::codegen
