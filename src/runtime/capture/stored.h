#pragma once

#include "runtime/capture/feeds.h"

namespace gradfuse::detail {

/// A tracer that a function has stored outside itself, as in `self.state = self.state + x`. It
/// gets its value when the call has run.
struct StoredTensor {
  Tensor tracer;
  /// A position among the graph's outputs.
  size_t output;
};

/// Turns each tracer, in place, into its output.
void fill_stored(std::span<const StoredTensor> stored, std::span<const Tensor> outputs);

/// Gives stored tracers their values when the call fails or never runs. The function has already
/// overwritten the tensors that were there, so the user would be left with unusable tracers. It
/// computes only what they need, assigns no variable and advances no generator. If that fails too,
/// or would run an opaque function, they stay tracers, and using one raises.
void rescue_stored(std::span<const StoredTensor> stored, const Graph& graph, const Feeds& feeds,
                   Leaves arguments);

}  // namespace gradfuse::detail
