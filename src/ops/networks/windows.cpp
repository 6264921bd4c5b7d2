#include "ops/networks/windows.h"

#include <gradfuse/ops/elementwise.h>

#include <algorithm>

#include "ops/operands.h"

namespace gradfuse::detail {

Shape per_axis(std::string_view option, const Shape& given, size_t rank, int64_t least) {
  if ((given.size() != 1 && given.size() != rank) ||
      std::ranges::any_of(given, [&](const Dim& size) { return size < least; })) {
    fail<ShapeError>("{} must be one size or a list of {}, each at least {}, but got {}", option,
                     rank, least, given);
  }
  Shape sizes = given;
  sizes.resize(rank, given[0]);
  return sizes;
}

Axes fixed_per_axis(std::string_view option, const Shape& given, size_t rank, int64_t least) {
  Axes values;
  for (const Dim& size : per_axis(option, given, rank, least)) values.push_back(size.specialize());
  return values;
}

void require_image(const Tensor& x, size_t rank) {
  if (x.shape().size() != rank + 1 && x.shape().size() != rank + 2) {
    fail<ShapeError>("the input must have {} axes, or {} with a batch, but got {}", rank + 1,
                     rank + 2, type_of(x));
  }
}

void require_windows(const Tensor& x, const Slidings& axes) {
  for (size_t i = 0; i < axes.size(); ++i) {
    const size_t axis = x.shape().size() - axes.size() + i;
    if (is_zero(x.shape()[axis]) || axes[i].count(x.shape()[axis]) < 1) {
      fail<ShapeError>("a window of {} must fit in axis {} with its padding, but got {}",
                       axes[i].span(), axis, type_of(x));
    }
  }
}

Axes to_settings(const Slidings& axes) {
  Axes settings;
  for (const auto& [size, stride, dilation, before, after] : axes) {
    for (const int64_t value : {size, stride, dilation, before, after}) settings.push_back(value);
  }
  return settings;
}

Slidings to_slidings(std::span<const int64_t> settings) {
  Slidings axes;
  for (auto rest = settings; !rest.empty(); rest = rest.subspan(5))
    axes.push_back({rest[0], rest[1], rest[2], rest[3], rest[4]});
  return axes;
}

std::vector<Tap> taps_around(const Tensor& place, bool is_cubic) {
  const Tensor below = detach(floor(place)), share = place - below;
  if (!is_cubic) return {{below, 1 - share}, {below + 1, share}};
  constexpr double a = -0.75;
  const auto near = [](const Tensor& t) { return ((a + 2) * t - (a + 3)) * t * t + 1; };
  const auto far = [](const Tensor& t) { return ((a * t - 5 * a) * t + 8 * a) * t - 4 * a; };
  return {{below - 1, far(1 + share)},
          {below, near(share)},
          {below + 1, near(1 - share)},
          {below + 2, far(2 - share)}};
}

}  // namespace gradfuse::detail
