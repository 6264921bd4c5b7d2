#pragma once

#include "ir/graph.h"

namespace gradfuse::detail::cpu {

/// The CPU's `Decompose`. It has a way of its own for attention over many keys:
///
/// - A derivative starts behind barriers. It then computes the weights again, where it would
///   otherwise share them with the forward pass and keep all of them in memory.
/// - Causal attention takes its queries in a few blocks, each with only the keys that it may see.
///
/// Loops over strips then keep the scores of each block from ever existing in full.
std::optional<Graph> decompose_for_cpu(const attr::Call& call);

}  // namespace gradfuse::detail::cpu
