#pragma once

#include "ir/backend.h"

/// Backends know only real numbers. These turn what users have written into that.
namespace gradfuse::detail {

/// The graph with two real nodes for each complex one, and without the `LOWERED` primitives. A
/// complex input or output becomes a real one over the same memory, with a last axis of size 2.
Graph to_real_graph(const Graph& graph);

/// Compiles any graph, with a backend that takes only real ones.
std::shared_ptr<const Executable> compile_with(const Backend& backend, const Graph& graph);

}  // namespace gradfuse::detail
