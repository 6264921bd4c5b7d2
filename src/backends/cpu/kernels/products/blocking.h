#pragma once

#include <gradfuse/dim.h>

#include "backends/cpu/kernels/products/tiles.h"
#include "backends/cpu/options.h"

namespace gradfuse::detail::cpu {

/// An axis cut into blocks of nearly equal size, each a whole number of tiles.
struct Blocks {
  Dim extent;
  Dim size;
  Dim count;
};

struct Blocking {
  Blocks rows, columns, depth;
};

/// How to cut up a contraction whose result has `shape`. Only the blocks of depth affect the
/// result, and they do not depend on the options.
Blocking choose_blocking(const Shape& shape, const Dim& depth, const Tile& tile,
                         const Caches& caches, const PlanOptions& options);

}  // namespace gradfuse::detail::cpu
