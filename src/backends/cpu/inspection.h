#pragma once

#include "backends/cpu/run/loaded_plan.h"
#include "codegen/plan/input_layouts.h"

namespace gradfuse::detail::cpu {

/// A plan for one call, whose kernels can be watched. The graph must be optimised, and outlive it.
class Inspection {
 public:
  using Values = std::vector<std::pair<NodeId, Tensor>>;

  Inspection(const Graph& graph, std::span<const Tensor> inputs, std::span<const int64_t> sizes,
             const PlanOptions& options);

  /// Runs it, and shows the nodes that each kernel computes and the values that it leaves in
  /// memory.
  Tensors run(FunctionRef<void(const std::vector<NodeId>&, const Values&)> visit) const;
  /// Each kernel's best time in a few runs, or in one if the graph calls a user's function.
  std::vector<KernelRecord> time_kernels() const;

 private:
  Values values_left_by(size_t kernel, const LoadedPlan::Frame& frame) const;

  const Graph& graph_;
  std::span<const Tensor> inputs_;
  Layouts layouts_;
  SymbolValues values_;
  Substitution sizes_;
  ScheduledProgram scheduled_;
  LoadedPlan plan_;
};

}  // namespace gradfuse::detail::cpu
