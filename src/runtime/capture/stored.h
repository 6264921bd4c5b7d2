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

/// The same for a call that does not run to its end, since what the tracers replaced is gone. It
/// computes only what they need, and assigns and draws nothing. If that fails too, or would run an
/// opaque function, they stay tracers, and using one raises.
void rescue_stored(std::span<const StoredTensor> stored, const Graph& graph, const Feeds& feeds,
                   Leaves arguments);

}  // namespace gradfuse::detail
