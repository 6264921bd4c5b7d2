#pragma once

#include <cstdint>

#include "codegen/target.h"

namespace gradfuse::detail::cpu {

using namespace codegen;

/// Decisions about a plan that only its speed depends on. The defaults measure best on most graphs.
struct Choices {
  /// A packed block of a contraction's right operand takes about one part in this many of the
  /// second cache.
  int64_t blocks_per_cache = 4;
  /// Into how many blocks a contraction is cut for each thread.
  int64_t tasks_per_thread = 4;
  /// Bounds the time that one kernel takes to compile, and the registers that it needs.
  int64_t most_ops = 64;
  /// How far apart two kernels may be and still be tried as one. It keeps fusion linear in the ops.
  int64_t merge_window = 12;
};

struct PlanOptions {
  /// The most threads to use, or 0 for all.
  int threads = 0;
  /// Whether the arena of one run is kept for the next.
  bool keeps_buffers = false;
  Choices choices = {};
  /// Whether the plan is for one strip of many, each of which one thread runs.
  bool is_for_strip = false;
  /// It must outlive the plan.
  const Target* target = &host_target();
  /// Whether the allocator should hold freed memory for its results, as it does for its arena.
  bool holds_results = false;

  int usable_threads() const;
  PlanOptions within_strip() const { return {1, false, choices, true, target}; }
};

}  // namespace gradfuse::detail::cpu
