#include "support/support.h"

namespace {

Program reductions_over(const gf::Axes& axes) {
  return [=](const Tensors& in) {
    Tensors results = {gf::sum(in[0], axes)};
    if (in[0].numel() == 0) return results;
    results.insert(results.end(), {gf::amax(in[0], axes), gf::amin(in[0], axes)});
    if (axes.size() == 1) results.push_back(gf::argmax(in[0], axes[0]));
    return results;
  };
}

TEST(NativeProductWithAVector, IsRightOnEitherSideOfAMatrixThatOutgrowsTheCache) {
  const Program program = [](const Tensors& in) {
    return Tensors{gf::matmul(in[0], in[1]), gf::matmul(in[1], in[2])};
  };
  const Tensors inputs = {sample(547, gf::float64), sample({547, 515}, gf::float64),
                          sample(515, gf::float64)};
  EXPECT_TRUE(matches_reference(program, inputs, 1e-10));
}

TEST(NativeReduction, MatchesTheReferenceAroundEachVectorWidth) {
  for (const int size : {0, 1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 33}) {
    for (const gf::Axes& axes : {gf::Axes(0), gf::Axes(1), gf::Axes()}) {
      EXPECT_TRUE(matches_reference(reductions_over(axes), {sample({size, 6})}, 1e-6));
      EXPECT_TRUE(matches_reference(reductions_over(axes), {sample({18, size})}, 1e-6));
    }
  }
}

TEST(NativeReduction, MatchesTheReferenceForEveryDtype) {
  for (const gf::DType dtype : all_dtypes) {
    for (const int axis : {0, 1}) {
      EXPECT_TRUE(matches_reference(reductions_over(axis), {sample({11, 21}, dtype, -9, 9)},
                                    tolerance_of(dtype)));
    }
  }
}

TEST(NativeReduction, ReadsStridedInputsOverAnyAxes) {
  for (const Tensor& x : other_layouts(sample({5, 9, 17}))) {
    for (const gf::Axes& axes : {gf::Axes(1), gf::Axes(2), gf::Axes{0, 2}, gf::Axes()}) {
      EXPECT_TRUE(matches_reference(reductions_over(axes), {x}, 1e-6));
    }
  }
}

TEST(NativeReduction, SplitsLongAxesIntoChunksWithAShortLastOne) {
  const std::vector<std::pair<gf::Shape, gf::Axes>> cases = {
      {40'003, 0},         {{2, 40'001}, 1},      {{1030, 19}, 0},       {{1024, 3}, 0},
      {{700, 61}, {0, 1}}, {{3, 20'001}, {0, 1}}, {{37, 29, 9}, {0, 1}}, {{2, 3, 17'000}, {0, 2}}};
  for (const auto& [shape, axes] : cases) {
    EXPECT_TRUE(matches_reference(reductions_over(axes), {sample(shape)}, 1e-6));
  }
  const Program fused = [](const Tensors& in) {
    const Tensor error = in[0] * in[1] - in[2];
    return Tensors{gf::sum(error * error), gf::amax(error), error};
  };
  EXPECT_TRUE(matches_reference(fused, {sample({701, 61}), sample(61), sample({701, 1})}, 1e-6));
  EXPECT_TRUE(matches_reference(
      fused, {other_layouts(sample({701, 62}))[2], sample({}), sample(62)}, 1e-6));
}

TEST(NativeReduction, FusesSeveralPassesOverARow) {
  for (const int axis : {0, 1, 2}) {
    const Program program = [=](const Tensors& in) {
      const Tensor centred = in[0] - gf::mean(in[0], axis, {.keepdim = true});
      const Tensor spread = gf::sqrt(gf::mean(centred * centred, axis, {.keepdim = true}) + 1);
      return Tensors{gf::softmax(centred / spread * in[1], axis), gf::log_softmax(in[0], axis),
                     spread};
    };
    for (const int width : {1, 3, 8, 21}) {
      EXPECT_TRUE(matches_reference(program, {sample({2, 19, width}), sample(width)}, 2e-6));
    }
  }
}

TEST(NativeReduction, AProductOfConstantsKeepsItsLanes) {
  for (const gf::Shape& shape : {gf::Shape{2, 2}, {19, 3}, {3, 70}, {2, 5000}}) {
    const Program program = [&](const Tensors&) {
      Tensors products;
      for (const int value : {0, 1}) {
        const Tensor x = gf::full(shape, value, {gf::int64});
        products.insert(products.end(), {gf::prod(x, 0), gf::prod(x, 1), gf::cumprod(x, 0),
                                         gf::cumprod(x, 1), gf::matmul(x, gf::transpose(x, 0, 1))});
      }
      return products;
    };
    EXPECT_TRUE(matches_reference(program, {gf::ones(1)}));
  }
}

TEST(NativeReduction, UnusedLanesTakeNoPart) {
  EXPECT_TRUE(has_values(
      both_ways([](auto& in) { return gf::sum(gf::exp(in[0])); }, {gf::zeros(19)}), {19}));
  EXPECT_TRUE(
      has_values(both_ways([](auto& in) { return gf::amax(-in[0]); }, {gf::arange(3, 22)}), {-3}));
}

TEST(NativeReduction, ALongSumDoesNotDrift) {
  const Tensor total = both_ways([](auto& in) { return gf::sum(in[0]); }, {gf::full(1 << 22, 0.1)});
  EXPECT_TRUE(has_values(total, {419430.4}, 1e-6));
}

TEST(NativeReduction, ReachesPastTwoBillionElements) {
  constexpr int64_t width = (int64_t{1} << 30) + 8;
  const std::shared_ptr<uint8_t> bytes(static_cast<uint8_t*>(std::calloc(3, width)), std::free);
  bytes.get()[2 * width + 2] = 9;
  const auto program = [](auto& in) { return gf::amax(gf::narrow(in[0], 1, 0, 4), 1); };
  EXPECT_TRUE(has_values(both_ways(program, {gf::from_blob(bytes.get(), {3, width})}), {0, 0, 9}));
}

}  // namespace
