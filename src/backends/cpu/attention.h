#pragma once

#include "ir/graph.h"

namespace gradfuse::detail::cpu {

/// Whether the call is attention, or its gradient, in a form and at sizes that suit its kernel.
bool has_attention_kernel(const attr::Call& call);

/// For attention with no kernel, as in a higher derivative or a program file. It rewrites attention
/// over many keys, and returns nothing for other calls:
///
/// - A derivative reads its inputs through barriers, which stop the optimiser from sharing its
///   attention weights with the forward pass. They are computed again instead of kept in memory.
/// - Causal attention takes its queries in a few blocks, each with only the keys that it may see.
///
/// Loops over strips then keep the scores of each block from ever existing in full.
std::optional<Graph> decompose_for_cpu(const attr::Call& call);

}  // namespace gradfuse::detail::cpu
