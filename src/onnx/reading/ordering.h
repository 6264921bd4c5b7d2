#pragma once

#include "onnx/network.h"

namespace gradfuse::detail::importer {

/// Puts each step after those that it needs, and otherwise keeps their order. If there is a cycle,
/// it returns the name of a step on that.
std::optional<std::string> sort_steps(Block& block);

/// Fills in each step's `last_uses`, and returns what the block uses but does not compute.
std::vector<Slot> trace_uses(Block& block);

}  // namespace gradfuse::detail::importer
