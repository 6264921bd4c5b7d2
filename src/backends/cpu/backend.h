#pragma once

#include "ir/backend.h"

namespace gradfuse::detail {

struct NativeOptions {
  /// The most threads to use, or 0 for all.
  int threads = 0;
  bool keep_buffers = false;
  bool autotune = false;
  /// Whether a call whose sizes are far from the graph's hints gets a plan of its own. This is off
  /// for eager operations, whose graphs are already cached by size class.
  bool follows_sizes = true;
  bool is_eager = false;
};

/// Turns graphs into fused, vectorised, threaded machine code. This one runs eager operations.
const Backend& native_backend();
BackendPointer native_backend(const NativeOptions& options);

}  // namespace gradfuse::detail
