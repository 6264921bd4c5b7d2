#include "backends/cpu/kernels/products/blocking.h"

#include <algorithm>
#include <bit>

#include "core/sizes/symbolic.h"

namespace gradfuse::detail::cpu {
namespace {

// A tile's rows of the left operand stay in the first cache, and a packed block of the right
// operand in the second.
int64_t depth_bytes(const Caches& caches) {
  return static_cast<int64_t>(std::bit_floor(static_cast<size_t>(caches.first / 16)));
}
constexpr int64_t least_width_bytes = 256;
constexpr int64_t most_columns = 512;
constexpr int64_t most_rows = 1056;

// Each block of rows packs the right operand again, and each block of columns reads the left one
// again. Blocks smaller than these are made only to give every thread a task.
constexpr int64_t efficient_rows = 96;
constexpr int64_t efficient_columns = 64;
/// A task with fewer multiplications than this is not worth handing to another thread.
constexpr double least_products_per_task = 50'000;

/// Cuts one axis into blocks that are multiples of `unit`, and no larger than about `largest`.
class Axis {
 public:
  Axis(Dim extent, int64_t unit, int64_t largest)
      : extent_(std::move(extent)), unit_(unit), largest_(largest) {}

  Blocks blocks() const { return cut(extent_); }
  Blocks typical() const { return cut(std::max<int64_t>(hint(extent_), 1)); }

  /// Makes more blocks, unless they would be smaller than `smallest`.
  bool refine(int64_t smallest) {
    if (hint(typical().size) < 2 * std::max(smallest, unit_)) return false;
    count_multiple_ *= 2;
    return true;
  }

 private:
  Blocks cut(const Dim& extent) const {
    const Dim wanted = round_up(divide_up(extent, largest_), count_multiple_);
    const Dim size = round_up(divide_up(extent, wanted), unit_);
    return {extent, size, divide_up(extent, size)};
  }

  Dim extent_;
  int64_t unit_;
  int64_t largest_;
  int64_t count_multiple_ = 1;
};

}  // namespace

Blocking choose_blocking(const Shape& shape, const Dim& depth, const Tile& tile,
                         const Caches& caches, const PlanOptions& options) {
  const int threads = options.usable_threads();
  const int64_t item = bytes_of(tile.scalar);
  // Dots end each pass with sums across lanes, so their passes are as long as the cache allows.
  const int64_t longer = tile.form == ProductForm::Dots ? 8 / tile.rows : tile.depth_step();
  const Axis passes(depth, tile.depth_unit(), longer * depth_bytes(caches) / item);
  const auto column_bytes = std::bit_ceil(
      static_cast<size_t>(hint(passes.typical().size) * bytes_of(tile.right_scalar())));
  const int64_t width = std::clamp(
      caches.second / options.choices.blocks_per_cache / static_cast<int64_t>(column_bytes),
      tile.form == ProductForm::Dots ? tile.columns() : least_width_bytes / item, most_columns);
  Axis columns(shape.back(), tile.columns(), width);
  // With several passes, the block's sums need room in the cache too.
  Axis rows(shape[shape.size() - 2], tile.rows,
            most_rows / (hint(passes.typical().count) > 1 ? 2 : 1));

  const int64_t batch = hint(product(std::span(shape).first(shape.size() - 2)));
  const double products = double(hint(product(shape))) * double(hint(depth));
  const double wanted = std::min(double(threads * options.choices.tasks_per_thread),
                                 products / least_products_per_task);
  while (threads > 1) {
    const int64_t tasks = batch * hint(rows.typical().count) * hint(columns.typical().count);
    if (double(tasks) + 1 > wanted) break;
    if (rows.refine(efficient_rows) || columns.refine(efficient_columns)) continue;
    if (tasks % threads == 0 || !(columns.refine(1) || rows.refine(1))) break;
  }
  return {rows.blocks(), columns.blocks(), passes.blocks()};
}

}  // namespace gradfuse::detail::cpu
