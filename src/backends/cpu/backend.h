#pragma once

#include "ir/backend.h"

namespace gradfuse::detail {

struct NativeOptions {
  /// The most threads to use, or 0 for all.
  int threads = 0;
  bool keep_buffers = false;
  bool autotune = false;
  /// Whether sizes far from a graph's hints get a plan of their own. Eager operations have size
  /// classes instead.
  bool follows_sizes = true;
};

/// Turns graphs into fused, vectorised, threaded machine code. This one runs eager operations.
const Backend& native_backend();
BackendPointer native_backend(const NativeOptions& options);

}  // namespace gradfuse::detail
