#pragma once

#include <vector>

#include "codegen/fuse/fusion.h"

namespace gradfuse::detail::codegen {

/// Where the results of a program's ops are. Places count the inputs, then the outputs, and then
/// the blocks of the arena, which results share if their lifetimes do not overlap.
struct MemoryPlan {
  /// For each op that has memory.
  std::vector<uint32_t> places;
  /// The bytes of each block.
  Shape blocks = {};
};

MemoryPlan plan_memory(const Program& program, const Schedule& schedule, size_t inputs);

}  // namespace gradfuse::detail::codegen
