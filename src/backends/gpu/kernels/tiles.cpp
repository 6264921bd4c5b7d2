#include "backends/gpu/kernels/tiles.h"

// Without warp products, the threads are a square of 16 by 16. Each has 4 by 4 neighbouring sums in
// every square of 64 by 64, and a tile's steps are its rows in memory.
//
// With them, the 8 warps are 4 by 2, and each has 16 rows and 4 times 8 columns. A tile's steps are
// then neighbours in memory, since a register holds two. Within a warp, the layout is the one that
// PTX gives for `mma.m16n8k16`: a lane's `group` of four picks rows of the left operand and columns
// of the right one, and its place in that group picks a pair of steps, or of the result's columns.

namespace gradfuse::detail::gpu {

using namespace loop;

namespace {

/// Keeps the threads of a warp on different banks of shared memory.
constexpr int padding_by_threads = 4, padding_by_warps = 8;

/// The thread's `i`th row or column, from its first.
int square_offset(int i) { return i / 4 * 64 + i % 4; }

struct WarpPlace {
  explicit WarpPlace(Value thread)
      : group((thread >> 2) & 7),
        pair((thread & 3) * 2),
        first_row((thread >> 6) * 16),
        first_column(thread & 32) {}

  Value group, pair, first_row, first_column;
};

}  // namespace

Tiling::Tiling(DType operands, bool is_large)
    : dtype(operands),
      by_warps(itemsize(operands) == 2),
      side(operands == float32 && is_large ? 128 : 64),
      depth(by_warps ? 32 : 1024 / side) {}

int64_t Tiling::elements() const {
  return by_warps ? side * (depth + padding_by_warps) : depth * (side + padding_by_threads);
}

Value Tiling::position(Value across, Value step) const {
  return by_warps ? across * (depth + padding_by_warps) + step
                  : step * (side + padding_by_threads) + across;
}

std::vector<std::array<Value, 2>> Tiling::owned_by(Value thread) const {
  std::vector<std::array<Value, 2>> places;
  const int count = side / 16;
  const WarpPlace warp(thread);
  for (int i = 0; i < count * count; ++i) {
    if (by_warps) {
      places.push_back({warp.first_row + warp.group + i % 4 / 2 * 8,
                        warp.first_column + warp.pair + (i / 4 * 8 + i % 2)});
    } else {
      places.push_back({(thread >> 4) * 4 + square_offset(i / count),
                        (thread & 15) * 4 + square_offset(i % count)});
    }
  }
  return places;
}

Values Tiling::multiply(const std::array<Value, 2>& tiles, Value thread, Values sums) const {
  if (by_warps) return multiply_by_warps(tiles, thread, std::move(sums));
  Builder& builder = *thread.builder;
  const Scalar scalar = memory_scalar(dtype);
  const auto count = static_cast<size_t>(side / 16);
  const std::array firsts = {offset(tiles[0], (thread >> 4) * 4, scalar),
                             offset(tiles[1], (thread & 15) * 4, scalar)};
  for (int step = 0; step < depth; ++step) {
    std::array<Values, 2> factors;
    for (size_t i = 0; i < 2 * count; ++i) {
      const int within =
          step * (side + padding_by_threads) + square_offset(static_cast<int>(i % count));
      factors[i / count].push_back(
          builder.load(offset(firsts[i / count], within, scalar), {scalar}));
    }
    for (size_t i = 0; i < sums.size(); ++i)
      sums[i] = multiply_add(factors[0][i / count], factors[1][i % count], sums[i]);
  }
  return sums;
}

Values Tiling::multiply_by_warps(const std::array<Value, 2>& tiles, Value thread,
                                 Values sums) const {
  Builder& builder = *thread.builder;
  const WarpPlace warp(thread);
  const Value left =
      offset(tiles[0], position(warp.first_row + warp.group, warp.pair), Scalar::I16);
  const Value right =
      offset(tiles[1], position(warp.first_column + warp.group, warp.pair), Scalar::I16);
  const auto two = [&](Value first, int across, int step) {
    return builder.load(offset(first, across * (depth + padding_by_warps) + step, Scalar::I16),
                        {Scalar::I32});
  };
  for (int step = 0; step < depth; step += 16) {
    const Values a = {two(left, 0, step), two(left, 8, step), two(left, 0, step + 8),
                      two(left, 8, step + 8)};
    for (int part = 0; part < 4; ++part) {
      const auto own = std::span(sums).subspan(4 * static_cast<size_t>(part), 4);
      Values operands = a;
      operands.push_back(two(right, 8 * part, step));
      operands.push_back(two(right, 8 * part, step + 8));
      operands.insert(operands.end(), own.begin(), own.end());
      const Value four = builder.emit(Opcode::WarpProduct, {Scalar::F32, 4}, operands,
                                      {int64_t{dtype == bfloat16}});
      for (int i = 0; Value & sum : own)
        sum = shuffle({four}, 1, [lane = i++](int) { return lane; });
    }
  }
  return sums;
}

}  // namespace gradfuse::detail::gpu
