#pragma once

#include "compiler/backends/registry.h"

namespace gradfuse::detail {

/// Wraps a backend that a user has written. Its function compiles each graph when that first runs,
/// and the results of every run are checked against the graph's types.
BackendPointer user_backend(EntryPointer entry, compiler::Options options);

}  // namespace gradfuse::detail
