#include <cmath>
#include <numeric>

#include "onnx/operators/table.h"

namespace gradfuse::detail::importer {
namespace {

struct Box {
  /// Along each of the two axes.
  std::array<float, 2> low, high;

  float area() const { return (high[0] - low[0]) * (high[1] - low[1]); }
};

Box box_at(const float* numbers, bool is_centered) {
  Box box{};
  for (size_t axis = 0; axis < 2; ++axis) {
    const float a = numbers[axis], b = numbers[axis + 2];
    box.low[axis] = is_centered ? a - b / 2 : std::min(a, b);
    box.high[axis] = is_centered ? a + b / 2 : std::max(a, b);
  }
  return box;
}

/// The area that two boxes share, over the area that they cover.
float overlap_of(const Box& a, const Box& b) {
  float shared = 1;
  for (size_t axis = 0; axis < 2; ++axis)
    shared *=
        std::max(std::min(a.high[axis], b.high[axis]) - std::max(a.low[axis], b.low[axis]), 0.F);
  return shared > 0 ? shared / (a.area() + b.area() - shared) : 0;
}

/// The number of its results depends on the values, so it reads them.
Results run_non_max_suppression(const Call& call) {
  const Tensor all_scores = of_rank(call[1], 3, 3);
  const int64_t classes = all_scores.size(1).specialize(), count = all_scores.size(2).specialize();
  const auto corners = reshape(call[0], {all_scores.size(0), count, 4}).to_vector<float>();
  const auto scores = all_scores.to_vector<float>();
  const int64_t most = call.has(2) ? call.size(2).specialize() : 0;
  const double most_overlap = call.has(3) ? call.real(3) : 0,
               least_score = call.has(4) ? call.real(4) : -HUGE_VAL;
  std::vector<int64_t> chosen;
  for (int64_t row = 0; row * count < std::ssize(scores); ++row) {
    const float* own = &scores[row * count];
    std::vector<int64_t> order;
    for (int64_t i = 0; i < count; ++i) {
      if (own[i] > least_score) order.push_back(i);
    }
    std::ranges::sort(order, {}, [&](int64_t i) { return std::pair(-own[i], i); });
    std::vector<Box> kept;
    for (const int64_t i : order) {
      if (std::ssize(kept) >= most) break;
      const Box box =
          box_at(&corners[(row / classes * count + i) * 4], call.flag("center_point_box"));
      if (std::ranges::any_of(
              kept, [&](const Box& other) { return overlap_of(box, other) > most_overlap; }))
        continue;
      kept.push_back(box);
      chosen.insert(chosen.end(), {row / classes, row % classes, i});
    }
  }
  return reshape(tensor(chosen), {chosen.size() / 3, 3});
}

/// The pixels that each bin of each region reads along one axis: two for each of its samples.
/// Both have the shape (regions, bins, pixels).
struct RegionTaps {
  Tensor index, weight;
  /// How many samples a bin has, and whether each pixel belongs to one of those.
  Tensor samples, is_used;
};

RegionTaps region_taps(const Call& call, const Tensor& edges, const Dim& size, int64_t bins) {
  const bool is_shifted = call.text("coordinate_transformation_mode",
                                    call.opset() < 16 ? "" : "half_pixel") == "half_pixel";
  const Tensor start = along(edges[0], 0, 3) - (is_shifted ? 0.5 : 0),
               extent = along(edges[1] - edges[0], 0, 3);
  const Tensor width = (is_shifted ? extent : clamp_min(extent, 1)) / bins;
  const int64_t given = call.integer("sampling_ratio", 0);
  const Tensor samples = given > 0 ? full_like(width, given) : ceil(detach(width));
  // Where the number of samples follows from each region's size, the largest is read.
  const int64_t most = given > 0            ? given
                       : width.numel() == 0 ? 1
                                            : std::max<int64_t>(amax(samples).item<int64_t>(), 1);
  const Tensor sample = repeat_interleave(arange(most), 2), is_upper = arange(2 * most) % 2;
  const Tensor place =
      start + width * (along(arange(bins), 1, 3) + (sample + 0.5) / clamp_min(samples, 1));
  const Tensor inside = clamp(place, 0, size - 1), lower = floor(inside),
               is_used = sample < samples;
  const Tensor weight = where(is_upper == 1, inside - lower, 1 - (inside - lower));
  return {clamp_max(lower.to(int64) + is_upper, size - 1),
          where(is_used & (place >= -1) & (place <= size), weight, 0), clamp_min(samples, 1),
          is_used};
}

Results run_roi_align(const Call& call) {
  const Tensor x = of_rank(call[0], 4, 4);
  const Tensor edges =
      transpose(at_least_single(of_rank(call[1], 2, 2)), 0, 1) * call.real("spatial_scale", 1);
  const RegionTaps rows = region_taps(call, edges.index({Slice(1, none, 2)}), x.size(2),
                                      call.integer("output_height", 1));
  const RegionTaps columns = region_taps(call, edges.index({Slice(0, none, 2)}), x.size(3),
                                         call.integer("output_width", 1));
  // The axes are the region, the row and the column of the bin, those of its pixels, and the
  // channel.
  const auto down = [](const Tensor& t) {
    return t.index({Slice(), Slice(), none, Slice(), none});
  };
  const auto across = [](const Tensor& t) {
    return t.index({Slice(), none, Slice(), none, Slice()});
  };
  const Tensor pixels = permute(x, {0, 2, 3, 1})
                            .index({along(call[2], 0, 5), down(rows.index), across(columns.index)});
  const Tensor terms = pixels * unsqueeze(down(rows.weight) * across(columns.weight), 5);
  const Tensor y = call.choice("mode", {"avg", "max"}) == "avg"
                       ? sum(terms, {3, 4}) / unsqueeze(rows.samples * columns.samples, 3)
                       : amax(where(unsqueeze(down(rows.is_used) & across(columns.is_used), 5),
                                    terms, -HUGE_VAL),
                              {3, 4});
  return permute(y, {0, 3, 1, 2}).to(x.dtype());
}

}  // namespace

Operators detection_operators() {
  using enum Operator::Kind;
  return {
      {"NonMaxSuppression", run_non_max_suppression, Other, {2, at(2, 3, 4)}},
      {"RoiAlign", run_roi_align, Other, {3}},
  };
}

}  // namespace gradfuse::detail::importer
