#include "support/support.h"

namespace {

Tensor signal(const std::vector<double>& values) { return floats(values, {1, 1, values.size()}); }

TEST(Convolution, GivesKnownValues) {
  const Tensor x = gf::reshape(gf::arange(9.0), {1, 3, 3});
  const Tensor weight = floats({1, 0, 0, -2}, {1, 1, 2, 2});
  EXPECT_TRUE(close(gf::conv2d(x, weight), floats({-8, -9, -11, -12}, {1, 2, 2})));
  EXPECT_TRUE(close(gf::conv2d(x, weight, floats({1}), {.stride = 2, .padding = {1, 0}}),
                    floats({-1, -10}, {1, 2, 1})));
}

TEST(Pooling, AWindowPastTheEndCountsOnlyWhatItCovers) {
  const auto pool = [](const Tensor& x) {
    return gf::avg_pool1d(x, 4, {.stride = 3, .ceil_mode = true});
  };
  const Tensor x = signal({1, 2, 3, 4, 5, 6});
  EXPECT_TRUE(has_values(both_ways([&](auto& in) { return pool(in[0]); }, {x}), {2.5, 5}));
  const auto gradient = [&](auto& in) {
    return gf::grad([&](const Tensor& t) { return gf::sum(pool(t)); })(in[0]);
  };
  EXPECT_TRUE(
      has_values(both_ways(gradient, {x}), {0.25, 0.25, 0.25, 7.0 / 12, 1.0 / 3, 1.0 / 3}, 1e-7));
}

TEST(Pooling, PaddingIsNeverTheLargest) {
  const auto pool = [](auto& in) { return gf::max_pool1d(in[0], 3, {.stride = 2, .padding = 1}); };
  for (const gf::DType dtype : {gf::int8, gf::int32, gf::int64, gf::float16, gf::float32}) {
    EXPECT_TRUE(has_values(both_ways(pool, {signal({-5, -2, -7, -3}).to(dtype)}), {-2, -2}));
  }
}

TEST(Interpolation, PlacesItsSamplesAsPyTorchDoes) {
  const auto resized = [](int width, bool align_corners) {
    const auto program = [=](auto& in) {
      return gf::interpolate(in[0], {.size = {1, width},
                                     .mode = gf::Interpolation::Bilinear,
                                     .align_corners = align_corners});
    };
    return both_ways(program, {floats({2, 4, 10}, {1, 1, 1, 3})});
  };
  EXPECT_TRUE(has_values(resized(6, false), {2, 2.5, 3.5, 5.5, 8.5, 10}));
  EXPECT_TRUE(has_values(resized(1, true), {2}));
}

TEST(Windows, RefuseSizesThatOverflow) {
  const Tensor x = gf::ones({1, 1, 4, 4});
  constexpr int64_t huge = int64_t{1} << 62;
  EXPECT_RAISES(gf::ShapeError, gf::conv2d(x, x, {.padding = huge}), "must fit in 64 bits");
  EXPECT_RAISES(gf::ShapeError, gf::conv2d(x, x, {.dilation = huge}), "must fit in 64 bits");
  EXPECT_RAISES(gf::ShapeError, gf::conv_transpose2d(x, x, {.stride = huge}),
                "must fit in 64 bits");
  EXPECT_RAISES(gf::ShapeError, gf::interpolate(x, {.scale_factor = {inf}}), "must fit in 64 bits");
}

}  // namespace
