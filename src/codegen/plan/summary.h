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

  /// For a kernel inside a loop or a branch, whose one node above is the outermost call.
  struct Inside {
    std::shared_ptr<const Graph> body;
    std::vector<NodeId> nodes, computed;
    /// The value of each of the body's symbols.
    Shape sizes;
    /// The names of the calls around it, such as "scan: cond: ".
    std::string path = {};
  };
  std::optional<Inside> inside = {};
};

/// The public operations that a kernel of `graph` is a part of, each once.
std::vector<std::string> operations_of(const Graph& graph, const KernelSummary& kernel);

KernelSummary summarize(const Program& program, const Schedule& schedule, const Kernel& kernel);

/// The nodes of `graph` whose values are in memory once the kernel has run.
std::vector<NodeId> nodes_left_by(const Graph& graph, const Program& program,
                                  const Schedule& schedule, const Kernel& kernel);

}  // namespace gradfuse::detail::codegen
