#pragma once

#include "bindings.h"

namespace gradfuse::python {

/// A snapshot is a list of checks, which `gradfuse._guards.snapshot` makes and describes. They are
/// run here because each call of a compiled function runs all of them.

/// The position of the first check that fails, if any. It needs the GIL.
std::optional<size_t> first_failed_check(nb::handle snapshot);

void bind_snapshots(nb::module_& module);

}  // namespace gradfuse::python
