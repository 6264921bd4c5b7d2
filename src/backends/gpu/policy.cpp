#include "backends/gpu/policy.h"

#include <algorithm>
#include <bit>

namespace gradfuse::detail::gpu {
namespace {

/// No size reaches this, so it turns a choice off.
constexpr int64_t never = int64_t{1} << 48;
constexpr int64_t ample_threads = 65536;

/// Chunks decide the order of a sum, so they do not depend on the size of the GPU.
int64_t chunk_columns(int64_t rows, int64_t columns, bool is_across, bool /*is_product*/) {
  // Across memory, each chunk of a row gets one thread. Along it, each gets a warp or a block.
  if (is_across && columns > 128 && rows < ample_threads / 2)
    return std::max<int64_t>(64, columns / (ample_threads / std::max<int64_t>(rows, 1)));
  return rows < 256 && columns > 16384 ? 8192 : 0;
}

/// A sorted scatter gives all the updates of one element to one thread. Copies of a small table
/// share out those long runs.
int64_t scattered_copies(const Shape& table, size_t axis, const Dim& count) {
  const int64_t per_slice = hint(count) / std::max<int64_t>(hint(table[axis]), 1);
  const int64_t copies = std::clamp<int64_t>(per_slice / 256, 1, 1024);
  return static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(copies)));
}

}  // namespace

codegen::TargetPolicy gpu_policy() {
  // A thread reads with any stride, so nothing is joined, transposed, packed or unrolled.
  return {.most_free_cost = 32,
          .joins = {std::nullopt, never},
          .layouts = {.short_axis = 0,
                      .long_axis = never,
                      .least_transposed_side = never,
                      .least_transposed_elements = never,
                      .least_gathered_reuse = never},
          .chunk_columns = chunk_columns,
          .scattered_copies = scattered_copies,
          .most_waiting_partial_sums = 0,
          .contractions = {.panel = {},
                           .least_tiled_channels = 8,
                           .least_copied_windows = 64,
                           .channels_per_copied_element = 2,
                           .least_large_elements = never,
                           .most_rows_by_dots = 0,
                           .most_rows_with_kept_panels = 0,
                           .longest_short_sum = 512,
                           .takes_narrow_floats = true},
          .factorization_workspace = {},
          // A launch takes as long as thousands of instructions, and memory as long as tens.
          .fusion = {.most_ops = 96,
                     .most_ops_with_parts = 96,
                     .merge_window = 12,
                     .least_recomputed_bytes = 8 << 10,
                     .most_recomputed_cost = 16},
          .unrolling = {.most_elements = 0,
                        .most_terms = 0,
                        .elements_per_instruction = 1,
                        .least_kernels = SIZE_MAX,
                        .most_cost = 0}};
}

}  // namespace gradfuse::detail::gpu
