#pragma once

#include "backends/cpu/strips/group.h"

namespace gradfuse::detail::cpu {

/// Builds the body that computes a group's nodes for one strip.
StripLoop make_strip_loop(const NodeFacts& facts, const Group& group);

}  // namespace gradfuse::detail::cpu
