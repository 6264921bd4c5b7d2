#pragma once

#include "ir/graph.h"

namespace gradfuse::detail::cpu {

/// `optimize`, and the rewriting that only this backend does. It keeps `Graph::steady`.
Graph optimize_for_cpu(const Graph& graph);

/// Computes 3 x 3 convolutions over many channels by Winograd's F(2 x 2, 3 x 3), which takes 16
/// multiplications for four results in place of 36. Larger tiles would save more, but lose digits.
Graph with_fewer_multiplications(Graph graph);

}  // namespace gradfuse::detail::cpu
