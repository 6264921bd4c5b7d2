#pragma once

#include "compiler/backends/registry.h"

namespace gradfuse::detail {

/// Calls the entry's function when a graph first runs, and checks every result of what that
/// returns.
BackendPointer user_backend(EntryPointer entry, compiler::Options options);

}  // namespace gradfuse::detail
