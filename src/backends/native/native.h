#pragma once

#include "ir/backend.h"

namespace gradfuse::detail {

struct NativeOptions {
  /// The most threads to use, or 0 for all.
  int threads = 0;
  bool keep_buffers = false;
  bool autotune = false;
};

/// Turns graphs into fused, vectorised, threaded machine code.
const Backend& native_backend();
BackendPointer native_backend(const NativeOptions& options);

}  // namespace gradfuse::detail
