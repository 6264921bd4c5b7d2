#pragma once

#include <optional>

#include "ir/graph.h"

namespace gradfuse::detail {

/// The position of a carry of a `while` that goes up by one in each iteration, if it has one.
std::optional<size_t> find_counter(const Control& loop);

/// The same loop with such a carry after the others.
Control with_counter(Control loop);

/// A branch that does one iteration of a `while`, or nothing once its flag is false. It takes and
/// gives what the loop's body does.
Graph step_while_running(const Control& loop);

/// A scan of `length` such steps. It gives what the loop does, if that ends within them.
Control as_scan(const Control& loop, const Dim& length);

}  // namespace gradfuse::detail
