#include "ops/networks/windows.h"
#include "ops/toolkit.h"

namespace gradfuse {

using namespace detail;

namespace {

/// `count` windows that cover an axis, and overlap unless they divide it.
struct Cover {
  Cover(const Dim& length, const Dim& count) {
    // Each window is gathered at the greatest length, and repeats its last place to fill that.
    const Dim longest = length % count == 0 ? length / count : length / count + 2;
    const Tensor window = unsqueeze(positions_along(count, 0), 1);
    const Tensor start = floor_divide(window * length, count);
    const Tensor end = floor_divide((window + 1) * length + (count - 1), count);
    is_inside = start + positions_along(longest, 0) < end;
    places = minimum(start + positions_along(longest, 0), end - 1);
    sizes = squeeze(end - start, 1);
  }

  /// The windows of `x` along `axis`, as its last two axes.
  Tensor windows(const Tensor& x, int64_t axis) const {
    return movedim(x, axis, -1).index({ellipsis, places});
  }

  Tensor is_inside, places, sizes;
};

Shape counts_for(const Tensor& x, size_t rank, const Shape& output_size) {
  require_floating(x);
  require_image(x, rank);
  Slidings single;
  single.resize(rank, {1, 1, 1, 0, 0});
  require_windows(x, single);
  return per_axis("output_size", output_size, rank, 1);
}

Tensor adaptive_average(size_t rank, const Tensor& x, const Shape& output_size) {
  const Shape counts = counts_for(x, rank, output_size);
  Shape blocks(x.shape().begin(), x.shape().end() - rank);
  Axes inside;
  for (const Dim& count : counts) {
    const Dim length = x.size(std::ssize(inside) - std::ssize(counts));
    if (length % count != 0) break;
    blocks.push_back(count);
    inside.push_back(std::ssize(blocks));
    blocks.push_back(length / count);
  }
  if (inside.size() == rank) return mean(with_shape(x, blocks), inside);
  Tensor y = widened(x);
  for (int64_t axis = -std::ssize(counts); const Dim& count : counts) {
    const Cover cover(y.size(axis), count);
    y = movedim(sum(where(cover.is_inside, cover.windows(y, axis), 0), -1) / cover.sizes, -1, axis);
    ++axis;
  }
  return cast(y, x.dtype());
}

/// The last axis goes first, so that the first of equal elements in row-major order wins.
Sorted adaptive_largest(size_t rank, const Tensor& x, const Shape& output_size) {
  const Shape counts = counts_for(x, rank, output_size);
  const Shape image(x.shape().end() - rank, x.shape().end());
  Sorted best{
      x, detail::broadcast_to(with_shape(positions_along(product(image), 0), image), x.shape())};
  for (size_t i = rank; i-- > 0;) {
    const auto axis = static_cast<int64_t>(i - rank);
    const Cover cover(image[i], counts[i]);
    const auto [values, chosen] = max(cover.windows(best.values, axis), -1, {.keepdim = true});
    const Tensor indices = gather(cover.windows(best.indices, axis), -1, chosen);
    best = {movedim(squeeze(values, -1), -1, axis), movedim(squeeze(indices, -1), -1, axis)};
  }
  return best;
}

}  // namespace

Tensor adaptive_avg_pool1d(const Operand& x, const Shape& output_size) {
  return operation("adaptive_avg_pool1d", {x, output_size},
                   [&] { return adaptive_average(1, x.tensor(), output_size); });
}

Tensor adaptive_avg_pool2d(const Operand& x, const Shape& output_size) {
  return operation("adaptive_avg_pool2d", {x, output_size},
                   [&] { return adaptive_average(2, x.tensor(), output_size); });
}

Tensor adaptive_avg_pool3d(const Operand& x, const Shape& output_size) {
  return operation("adaptive_avg_pool3d", {x, output_size},
                   [&] { return adaptive_average(3, x.tensor(), output_size); });
}

Sorted adaptive_max_pool1d(const Operand& x, const Shape& output_size) {
  return operation<Sorted>("adaptive_max_pool1d", {x, output_size}, [&]() -> Sorted {
    return adaptive_largest(1, x.tensor(), output_size);
  });
}

Sorted adaptive_max_pool2d(const Operand& x, const Shape& output_size) {
  return operation<Sorted>("adaptive_max_pool2d", {x, output_size}, [&]() -> Sorted {
    return adaptive_largest(2, x.tensor(), output_size);
  });
}

Sorted adaptive_max_pool3d(const Operand& x, const Shape& output_size) {
  return operation<Sorted>("adaptive_max_pool3d", {x, output_size}, [&]() -> Sorted {
    return adaptive_largest(3, x.tensor(), output_size);
  });
}

}  // namespace gradfuse
