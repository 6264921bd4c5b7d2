#pragma once

#include "ir/graph.h"

/// A *lane* is one example of a `vmap`, which one thread takes through a whole function, loops and
/// all. Its small tensors are in registers, and only such things as a scan's stacks are in memory.
namespace gradfuse::detail::gpu {

/// Whether a tensor of this type is kept in registers.
bool fits_registers(const TensorType& type);

/// Whether one thread can run an optimised graph, and would not be slow at it.
bool suits_a_lane(const Graph& graph);

/// Whether it is worth running `function`, a flattened graph, with a thread for each example.
bool is_loop_for_lanes(const Graph& function);

}  // namespace gradfuse::detail::gpu
