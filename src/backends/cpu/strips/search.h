#pragma once

#include "backends/cpu/strips/strip_loop.h"
#include "codegen/fuse/fusion.h"
#include "codegen/target.h"

namespace gradfuse::detail::cpu {

/// The parts of a graph that gain from running in strips, given its program and schedule without
/// any. `parallel` is false if the graph is itself the body for one strip.
Strips find_strips(const Graph& graph, const Program& program, const Schedule& schedule,
                   const Caches& caches, bool parallel);

}  // namespace gradfuse::detail::cpu
