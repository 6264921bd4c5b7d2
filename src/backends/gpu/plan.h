#pragma once

#include <atomic>
#include <deque>

#include "backends/gpu/kernels/kernel_code.h"
#include "backends/gpu/modules.h"
#include "codegen/plan/memory_plan.h"
#include "codegen/plan/overwriting.h"
#include "codegen/plan/summary.h"

namespace gradfuse::detail::gpu {

struct Plan;

/// A kernel, or else a call that the CPU steers: a loop, a branch, or a function that it runs.
struct Step {
  /// Its position in the schedule.
  size_t kernel = 0;
  KernelCode code = {};
  SizeTable::Slot scratch_bytes = 0;
  /// One for each launch.
  std::deque<Modules> modules = {};
  /// For lanes: what `KernelCode::capacity` has had to grow to.
  mutable std::atomic<int64_t> capacity = 64;

  /// Null for a kernel.
  std::shared_ptr<const Subgraph> callee = {};
  /// The places of the call's inputs and outputs, and the slots of its symbols.
  std::vector<uint32_t> places = {};
  std::vector<SizeTable::Slot> sizes = {};
  std::vector<std::unique_ptr<const Plan>> bodies = {};
};

/// All that running a graph on any GPU involves. Places are as in `MemoryPlan`.
struct Plan {
  /// `graph` must have been through `optimize_for_gpu`, and outlive the plan. `symbols` are its own
  /// and those of the layouts.
  Plan(const Graph& graph, const Inputs& inputs, const Shape& symbols);

  CodeStats stats() const;

  const Graph& graph;
  Shape symbols;
  Program program;
  Schedule schedule;
  MemoryPlan memory;
  Overwriting overwriting;
  SizeTable sizes;
  /// The bytes of each place.
  std::vector<SizeTable::Slot> bytes;
  std::vector<std::vector<SizeTable::Slot>> output_shapes;
  std::deque<Step> steps;
  mutable std::atomic<int64_t> largest_arena = 0;
};

}  // namespace gradfuse::detail::gpu
