#pragma once

#include "backends/cpu/options.h"
#include "codegen/plan/memory_plan.h"

namespace gradfuse::detail::cpu {

/// A graph that has been lowered and fused, with a place in memory for each result. This is where
/// the passes that all targets share end, and the generation of kernels for the CPU begins.
struct ScheduledProgram {
  /// `graph` must be optimised.
  ScheduledProgram(const Graph& graph, const Inputs& inputs, const PlanOptions& options);

  PlanOptions options;
  size_t input_count;
  Program program;
  Schedule schedule;
  MemoryPlan memory;
  /// The distinct symbolic element counts of the graph's values. See `Plan::element_counts`.
  Shape element_counts;
};

}  // namespace gradfuse::detail::cpu
