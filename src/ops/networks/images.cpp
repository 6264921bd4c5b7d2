#include "ops/networks/windows.h"
#include "ops/toolkit.h"

namespace gradfuse {

using namespace detail;

namespace {

/// Brings positions along an axis of `length` inside it, unless the padding is zeros.
Tensor folded(Tensor place, const Tensor& length, const GridSampleOptions& options) {
  if (options.padding_mode == GridPadding::Zeros) return place;
  if (options.padding_mode == GridPadding::Reflection) {
    const double edge = options.align_corners ? 0 : -0.5;
    const Tensor span = maximum(length - 1 - 2 * edge, 1);
    const Tensor offset = remainder(abs(place - edge), 2 * span);
    place = where(offset < span, offset, 2 * span - offset) + edge;
  }
  return where(place <= 0, 0, where(place >= length - 1, length - 1, place));
}

/// The inputs are the images and the grid, and the settings the fields of the options.
Tensor sampled(Inputs in, Settings settings) {
  const GridSampleOptions options{static_cast<GridMode>(settings[0]),
                                  static_cast<GridPadding>(settings[1]), settings[2] != 0};
  const Tensor pixels = flatten(widened(in[0]), 2), grid = widened(flatten(in[1], 1, -2));
  // Each corner has an offset in the flattened image, which is negative outside it.
  std::vector<Tap> corners = {{constant({int64}, false), constant({grid.dtype()}, true)}};
  for (size_t axis = 2; axis < in[0].shape().size(); ++axis) {
    const Dim& size = in[0].shape()[axis];
    const Tensor length = cast(Operand(size), grid.dtype());
    const Tensor given = without_axes(sliced(grid, 2, in[0].shape().size() - 1 - axis, 1), 2);
    Tensor place =
        options.align_corners ? (given + 1) / 2 * (length - 1) : ((given + 1) * length - 1) / 2;
    const bool is_cubic = options.mode == GridMode::Bicubic;
    if (!is_cubic) place = folded(place, length, options);
    const std::vector<Tap> taps = options.mode == GridMode::Nearest
                                      ? std::vector<Tap>{{round(place), where(false, place, 1)}}
                                      : taps_around(place, is_cubic);
    std::vector<Tap> longer;
    for (const auto& [offset, weight] : corners) {
      for (const Tap& tap : taps) {
        const Tensor position = is_cubic ? folded(tap.position, length, options) : tap.position;
        const Tensor is_inside =
            logical_and(offset >= 0, logical_and(position >= 0, position < length));
        longer.push_back(
            {where(is_inside, offset * size + cast(position, int64), -1), weight * tap.weight});
      }
    }
    corners = std::move(longer);
  }
  const Shape shape = {pixels.size(0), pixels.size(1), grid.size(1)};
  Tensor total = constant({grid.dtype()}, false);
  for (const auto& [offset, weight] : corners) {
    const Tensor offsets = detail::broadcast_to(unsqueeze(offset, 1), shape);
    total = total +
            where(offsets < 0, 0, apply(Prim::Gather, {pixels, relu(offsets)}, attr::Along{2})) *
                unsqueeze(weight, 1);
  }
  return cast(total, in[0].dtype());
}

/// Reshapes the last three axes to five, puts those in another order, and reshapes them to three.
Tensor regrouped(const Tensor& x, const Shape& five, const Axes& order, const Shape& three) {
  const Shape batch(x.shape().begin(), x.shape().end() - 3);
  const auto after_batch = [&](const Shape& sizes) {
    Shape shape = batch;
    shape.append(sizes.begin(), sizes.end());
    return shape;
  };
  return reshape(movedim(reshape(x, after_batch(five)), order, {-5, -4, -3, -2, -1}),
                 after_batch(three));
}

}  // namespace

Tensor grid_sample(const Operand& x, const Operand& grid, const GridSampleOptions& options) {
  return operation("grid_sample", {x, grid, options}, [&] {
    const Tensor images = floats_in(x), points = grid.tensor();
    const int64_t rank = images.dim() - 2;
    if (rank < 2 || rank > (options.mode == GridMode::Bicubic ? 2 : 3) ||
        points.dim() != images.dim() || points.size(0) != images.size(0) || points.size(-1) != rank)
      fail<ShapeError>(
          "needs images (or volumes, unless it is bicubic) and a grid of their coordinates, but "
          "got {} and {}",
          type_of(images), type_of(points));
    if (points.dtype() != images.dtype())
      fail<DTypeError>("needs one dtype, but got {} and {}", type_of(images), type_of(points));
    require_elements(images, rank == 2 ? Axes{2, 3} : Axes{2, 3, 4});
    Shape matched = points.shape(), shape = {images.size(0), images.size(1)};
    matched[0] = images.size(0);
    matched.back() = rank;
    shape.append(matched.begin() + 1, matched.end() - 1);
    const Axes settings = {static_cast<int64_t>(options.mode),
                           static_cast<int64_t>(options.padding_mode),
                           options.align_corners ? 1 : 0};
    return with_shape(
        composite("grid_sample", sampled, {images, with_shape(points, matched)}, settings, rank),
        shape);
  });
}

Tensor affine_grid(const Operand& theta, const Shape& size, const AffineGridOptions& options) {
  return operation("affine_grid", {theta, size, options}, [&] {
    const Tensor given = theta.tensor(), maps = widened(given);
    require_floating(maps);
    check_shape(size);
    const int64_t rank = std::ssize(size) - 2;
    if ((rank != 2 && rank != 3) || maps.shape() != Shape{size[0], rank, rank + 1})
      fail<ShapeError>(
          "needs a map of 2 by 3 for each image, or 3 by 4 for each volume, but got {} for {}",
          type_of(given), size);
    Shape spread = size[0];
    spread.resize(size.size(), 1);
    spread.back() = rank;
    const auto column = [&](int64_t k) { return reshape(select(maps, 2, k), spread); };
    Tensor grid = column(rank);
    for (int64_t k = 0; k < rank; ++k) {
      const Dim& length = size[static_cast<size_t>(rank + 1 - k)];
      const Tensor span = cast(Operand(options.align_corners ? length - 1 : length), maps.dtype());
      Tensor places = (2 * positions_along(length, 0) + 1 - length) / maximum(span, 1);
      for (int64_t after = 0; after <= k; ++after) places = unsqueeze(places, -1);
      grid = grid + places * column(k);
    }
    return cast(grid, given.dtype());
  });
}

Tensor pixel_shuffle(const Operand& x, int64_t upscale_factor) {
  return operation("pixel_shuffle", {x, upscale_factor}, [&] {
    const Tensor value = x.tensor();
    const Dim r = upscale_factor;
    if (value.dim() < 3 || r < 1 || value.size(-3) % (r * r) != 0)
      fail<ShapeError>(
          "needs a positive factor whose square divides the channels of {}, but got {}",
          type_of(value), r);
    const Dim channels = value.size(-3) / (r * r), height = value.size(-2), width = value.size(-1);
    return regrouped(value, {channels, r, r, height, width}, {-5, -2, -4, -1, -3},
                     {channels, height * r, width * r});
  });
}

Tensor pixel_unshuffle(const Operand& x, int64_t downscale_factor) {
  return operation("pixel_unshuffle", {x, downscale_factor}, [&] {
    const Tensor value = x.tensor();
    const Dim r = downscale_factor;
    if (value.dim() < 3 || r < 1 || value.size(-2) % r != 0 || value.size(-1) % r != 0)
      fail<ShapeError>(
          "needs a positive factor that divides the height and the width of {}, but got {}",
          type_of(value), r);
    const Dim channels = value.size(-3), height = value.size(-2) / r, width = value.size(-1) / r;
    return regrouped(value, {channels, height, r, width, r}, {-5, -3, -1, -4, -2},
                     {channels * r * r, height, width});
  });
}

}  // namespace gradfuse
