#pragma once

#include <cstdint>

namespace gradfuse::detail {

/// The bytes of a core's own data caches. The defaults are typical of current processors.
struct Caches {
  int64_t first = 32 << 10;
  int64_t second = 512 << 10;
};

Caches host_caches();

}  // namespace gradfuse::detail
