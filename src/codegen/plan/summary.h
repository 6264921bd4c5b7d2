#pragma once

#include "codegen/fuse/fusion.h"

namespace gradfuse::detail::codegen {

/// What a kernel does, for profiles.
struct KernelSummary {
  /// Those that it works for, and those of them whose arithmetic it does. A copy does none.
  std::vector<NodeId> nodes, computed;
  /// What it reads from memory, and writes.
  Dim bytes;
};

KernelSummary summarize(const Program& program, const Schedule& schedule, const Kernel& kernel);

}  // namespace gradfuse::detail::codegen
