#pragma once

#include "codegen/fuse/fusion.h"

namespace gradfuse::detail::codegen {

/// What a kernel does, for profiles.
struct KernelSummary {
  /// `nodes` are the graph nodes that its ops come from. `computed` leaves out those for which it
  /// only copies data, so that their arithmetic is not counted here.
  std::vector<NodeId> nodes, computed;
  /// The bytes that it reads from memory, plus those that it writes.
  Dim bytes;
};

KernelSummary summarize(const Program& program, const Schedule& schedule, const Kernel& kernel);

}  // namespace gradfuse::detail::codegen
