#include <cmath>
#include <numeric>

#include "onnx/operators/table.h"

namespace gradfuse::detail::importer {
namespace {

/// How one axis is resampled.
struct ResizedAxis {
  int64_t axis;
  Dim from, to;
  /// Unset where it is `to / from`.
  std::optional<double> scale = {};
  /// The part of the axis that "tf_crop_and_resize" takes, from 0 to 1.
  double start = 0, end = 1;

  double fixed_scale() const {
    return scale ? *scale : static_cast<double>(to) / static_cast<double>(from);
  }
};

/// `floor(size * scale)`, which stays symbolic for a scale such as 2 or 0.25.
Dim scaled_size(const Dim& size, double scale) {
  constexpr int64_t parts = 1024;
  if (std::isnan(scale) || scale <= 0 || scale >= 1e9)
    fail<ShapeError>("a scale must be positive, but got {}", scale);
  if (const double whole = scale * parts; whole == std::floor(whole)) {
    const int64_t common = std::gcd(static_cast<int64_t>(whole), parts);
    return size * (static_cast<int64_t>(whole) / common) / (parts / common);
  }
  return static_cast<int64_t>(
      std::min(static_cast<float>(scale) * static_cast<float>(size), 0x1p62F));
}

void keep_aspect_ratio(std::vector<ResizedAxis>& axes, bool is_within) {
  double scale = is_within ? HUGE_VAL : 0;
  for (const ResizedAxis& each : axes)
    scale = is_within ? std::min(scale, each.fixed_scale()) : std::max(scale, each.fixed_scale());
  for (ResizedAxis& each : axes) {
    each.scale = scale;
    each.to = std::llround(scale * static_cast<double>(each.from));
  }
}

bool is_old_resize(const Call& call) {
  return call.opset() < 11 || call.step().op->name == "Upsample";
}

std::vector<ResizedAxis> resized_axes(const Call& call, const Tensor& x) {
  const auto given = [&](size_t input) {
    return call.has(input) && product(call.value(input).shape()) != 0;
  };
  const Axes listed = call.integers("axes"),
             axes = listed.empty() ? axes_between(0, x.dim()) : listed;
  std::vector<double> scales, region;
  if (const auto* fixed = call.step().find<std::vector<double>>("scales")) scales = *fixed;
  if (const size_t input = is_old_resize(call) ? 1 : 2; given(input))
    scales = call.value(input).to_reals();
  if (call.text("coordinate_transformation_mode", "") == "tf_crop_and_resize" && given(1))
    region = call.value(1).to_reals();
  const Shape sizes = given(3) ? call.sizes(3) : Shape();
  if ((sizes.empty() ? scales.size() : sizes.size()) != axes.size() ||
      (!region.empty() && region.size() != 2 * axes.size()))
    fail<ShapeError>("needs a scale or a size for each of {} axes", axes.size());
  std::vector<ResizedAxis> all;
  for (size_t i = 0; i < axes.size(); ++i) {
    const int64_t axis = from_front(axes[i], x.shape().size());
    const Dim from = x.size(axis);
    all.push_back(sizes.empty() ? ResizedAxis{axis, from, scaled_size(from, scales[i]), scales[i]}
                                : ResizedAxis{axis, from, sizes[i]});
    if (region.empty()) continue;
    all.back().start = region[i];
    all.back().end = region[i + axes.size()];
  }
  const std::string_view policy =
      call.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  if (!sizes.empty() && policy != "stretch") keep_aspect_ratio(all, policy == "not_larger");
  return all;
}

/// Where in the input each element of the result lies, in `float64`.
Tensor source_places(const ResizedAxis& own, std::string_view mode) {
  const Tensor i = arange(own.to, {float64});
  const auto unscaled = [&](const Tensor& x) {
    return own.scale ? x / *own.scale : x * own.from / own.to;
  };
  const Tensor length = full({}, own.to, {float64});
  if (mode == "asymmetric") return unscaled(i);
  if (mode == "tf_half_pixel_for_nn") return unscaled(i + 0.5);
  if (mode == "align_corners") return where(length == 1, 0, i * (own.from - 1) / (length - 1));
  if (mode == "tf_crop_and_resize") {
    const Tensor share = where(length == 1, 0.5, i / (length - 1));
    return (own.start + share * (own.end - own.start)) * (own.from - 1);
  }
  const Tensor middles = unscaled(i + 0.5) - 0.5;
  if (mode == "half_pixel_symmetric") return middles + (own.from - unscaled(length)) / 2;
  return mode == "pytorch_half_pixel" ? where(length == 1, 0, middles) : middles;
}

Tensor nearest_samples(const Call& call, const Tensor& x, const ResizedAxis& own,
                       std::string_view mode) {
  const std::string_view how =
      is_old_resize(call) ? "floor"
                          : call.choice("nearest_mode", {"round_prefer_floor", "round_prefer_ceil",
                                                         "floor", "ceil"});
  const bool repeats = how == "floor" ? mode == "asymmetric" || mode == "tf_half_pixel_for_nn"
                                      : how != "ceil" && mode == "half_pixel";
  const std::optional<Dim> factor =
      is(own.from, 0) ? std::nullopt : divide_exactly(own.to, own.from);
  if (repeats && factor && !factor->is_symbolic() &&
      (!own.scale || *own.scale == static_cast<double>(*factor)))
    return repeat_interleave(x, *factor, own.axis);
  const Tensor places = source_places(own, mode);
  const Tensor index = how == "floor"               ? floor(places)
                       : how == "ceil"              ? ceil(places)
                       : how == "round_prefer_ceil" ? floor(places + 0.5)
                                                    : ceil(places - 0.5);
  return index_select(x, own.axis, clamp(index.to(int64), 0, own.from - 1));
}

Tensor cubic_weight(const Tensor& distance, double a) {
  const Tensor near = ((a + 2) * distance - (a + 3)) * square(distance) + 1;
  const Tensor far = a * (((distance - 5) * distance + 8) * distance - 4);
  return where(distance <= 1, near, where(distance < 2, far, 0));
}

Tensor blended_samples(const Call& call, const Tensor& x, const ResizedAxis& own,
                       std::string_view mode, bool is_cubic) {
  // Against aliasing, the filter widens as much as the image shrinks.
  const double narrowing = call.flag("antialias") ? std::min(own.fixed_scale(), 1.0) : 1;
  const double width = std::ceil((is_cubic ? 2 : 1) / narrowing);
  if (!(width < 1e6)) fail<ShapeError>("cannot shrink an axis by a factor of {}", 1 / narrowing);
  const auto reach = static_cast<int64_t>(width);
  const Tensor places = source_places(own, mode);
  const Tensor taps = floor(places) + unsqueeze(arange(1 - reach, reach + 1), 1);
  const Tensor distances = abs(taps - places) * narrowing;
  Tensor weights =
      is_cubic ? cubic_weight(distances, call.real("cubic_coeff_a", -0.75)) : relu(1 - distances);
  if (call.flag("exclude_outside")) weights = where((taps >= 0) & (taps < own.from), weights, 0);
  if (call.flag("exclude_outside") || narrowing < 1) weights = weights / sum(weights, 0);
  const Tensor indices = clamp(taps.to(int64), 0, own.from - 1);
  Tensor y;
  for (int64_t tap = 0; tap < 2 * reach; ++tap) {
    const Tensor term = index_select(x, own.axis, indices[tap]) *
                        along(weights[tap].to(x.dtype()), own.axis, x.dim());
    y = tap == 0 ? term : y + term;
  }
  return y;
}

Results run_resize(const Call& call) {
  const Tensor x = call[0];
  const std::string_view filter = call.choice("mode", {"nearest", "linear", "cubic", "bilinear"});
  const std::string_view mode =
      is_old_resize(call) ? "asymmetric"
                          : call.choice("coordinate_transformation_mode",
                                        {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel",
                                         "align_corners", "asymmetric", "tf_half_pixel_for_nn",
                                         "tf_crop_and_resize"});
  const bool rounds = filter != "nearest" && !is_floating_point(x.dtype());
  Tensor y = filter == "nearest" ? x : rounds ? x.to(float64) : at_least_single(x);
  Tensor outside;
  for (const ResizedAxis& own : resized_axes(call, x)) {
    if (own.scale.value_or(1) == 1 && same(own.from, own.to) && own.start == 0 && own.end == 1)
      continue;
    y = filter == "nearest" ? nearest_samples(call, y, own, mode)
                            : blended_samples(call, y, own, mode, filter == "cubic");
    if (mode != "tf_crop_and_resize") continue;
    const Tensor places = along(source_places(own, mode), own.axis, x.dim());
    const Tensor beyond = (places < 0) | (places > own.from - 1);
    outside = outside.defined() ? outside | beyond : beyond;
  }
  if (outside.defined()) y = where(outside, call.real("extrapolation_value", 0), y);
  if (rounds) y = clamp(round(y), iinfo(x.dtype()).min, iinfo(x.dtype()).max);
  return y.to(x.dtype());
}

Results run_grid_sample(const Call& call) {
  const std::string_view filter =
      call.choice("mode", {"linear", "bilinear", "nearest", "cubic", "bicubic"});
  const std::string_view padding = call.choice("padding_mode", {"zeros", "border", "reflection"});
  const Tensor x = call[0], wide = is_floating_point(x.dtype()) ? x : x.to(float64);
  const GridSampleOptions options{filter == "nearest"         ? GridMode::Nearest
                                  : filter.ends_with("cubic") ? GridMode::Bicubic
                                                              : GridMode::Bilinear,
                                  padding == "zeros"    ? GridPadding::Zeros
                                  : padding == "border" ? GridPadding::Border
                                                        : GridPadding::Reflection,
                                  call.flag("align_corners")};
  return grid_sample(wide, call[1].to(wide.dtype()), options).to(x.dtype());
}

}  // namespace

Operators resize_operators() {
  using enum Operator::Kind;
  using C = const Call&;
  return {
      {"Resize", run_resize, Other, {1, at(1, 2, 3)}},
      {"Upsample", run_resize, Other, {1, at(1)}},
      {"GridSample", run_grid_sample, Other, {2}},
      {"AffineGrid",
       [](C c) -> Results { return affine_grid(c[0], c.sizes(1), {c.flag("align_corners")}); },
       Other,
       {2, at(1)}},
  };
}

}  // namespace gradfuse::detail::importer
