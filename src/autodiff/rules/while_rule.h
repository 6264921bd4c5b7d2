#pragma once

#include <optional>

#include "ir/graph.h"

namespace gradfuse::detail {

/// The position of a carry of a `while` that goes up by one in each iteration, if it has one.
std::optional<size_t> find_counter(const Control& loop);

/// The same loop with such a carry after the others.
Control with_counter(Control loop);

/// A scan that gives what a `while` does, if that ends within `length` iterations.
Control as_scan(const Control& loop, const Dim& length);

}  // namespace gradfuse::detail
