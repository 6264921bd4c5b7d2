#pragma once

#include <array>

#include "backends/gpu/kernels/launch_builder.h"

namespace gradfuse::detail::gpu {

/// How a block multiplies the two tiles that it has in shared memory, each of `side` rows or
/// columns and `depth` steps. Each thread holds some of the sums in registers.
struct Tiling {
  /// `operands` is the dtype of both. `is_large` says that there is work for many large tiles.
  Tiling(DType operands, bool is_large);

  /// The elements of one tile in shared memory, with its padding.
  int64_t elements() const;
  /// Where an element of a tile lies.
  loop::Value position(loop::Value across, loop::Value step) const;
  /// The row and the column of each of this thread's sums, within the block's.
  std::vector<std::array<loop::Value, 2>> owned_by(loop::Value thread) const;
  /// Adds the product of the tiles to the thread's sums.
  loop::Values multiply(const std::array<loop::Value, 2>& tiles, loop::Value thread,
                        loop::Values sums) const;

  DType dtype;
  /// Whether it uses the instruction that multiplies 16-bit floats with a whole warp.
  bool by_warps;
  int side, depth;

 private:
  loop::Values multiply_by_warps(const std::array<loop::Value, 2>& tiles, loop::Value thread,
                                 loop::Values sums) const;
};

}  // namespace gradfuse::detail::gpu
