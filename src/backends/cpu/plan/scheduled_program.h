#pragma once

#include "backends/cpu/options.h"
#include "codegen/plan/memory_plan.h"
#include "codegen/scalars/scalar_kernel.h"

namespace gradfuse::detail::cpu {

/// A graph that has been lowered and fused, with a place in memory for each result. This is where
/// the passes that all targets share end, and the generation of kernels for the CPU begins.
struct ScheduledProgram {
  /// `graph` must be optimised.
  ScheduledProgram(const Graph& graph, Inputs inputs, const PlanOptions& options);

  /// The graph that the program was lowered from, given the one that this was made with.
  const Graph& lowered(const Graph& graph) const { return scalarized ? scalarized->graph : graph; }
  const Graph& lowered(Graph&&) const = delete;
  /// The nodes of the original graph that some of the lowered one stand for.
  std::vector<NodeId> original_nodes(std::span<const NodeId> nodes) const;

  PlanOptions options;
  /// Set if parts of the graph run on scalars.
  std::optional<ScalarizedGraph> scalarized;
  size_t input_count;
  /// The inputs from which work is kept.
  std::vector<size_t> steady;
  Program program;
  Schedule schedule;
  MemoryPlan memory;
  /// The distinct symbolic element counts of the graph's values. See `Plan::element_counts`.
  Shape element_counts;
};

}  // namespace gradfuse::detail::cpu
