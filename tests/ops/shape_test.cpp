#include "support/support.h"

namespace {

Tensor grid() { return gf::reshape(gf::arange(6), {2, 3}); }

TEST(Views, RearrangeWithoutCopying) {
  const Tensor x = grid();
  EXPECT_EQ(gf::select(x, 0, 1).data<int64_t>(), x.data<int64_t>() + 3);
  EXPECT_TRUE(has_values(gf::flatten(gf::transpose(x, 0, -1)), {0, 3, 1, 4, 2, 5}));
  EXPECT_TRUE(has_values(gf::narrow(x, 1, -2, 2), {1, 2, 4, 5}));
  EXPECT_TRUE(has_values(gf::expand(gf::narrow(x, 1, 1, 1), {-1, 2}), {1, 1, 4, 4}));
  EXPECT_EQ(gf::permute(gf::unsqueeze(x, 1), {2, 0, 1}).shape(), gf::Shape({3, 2, 1}));
  EXPECT_EQ(gf::squeeze(gf::reshape(x, {1, -1, 1})).shape(), gf::Shape(6));
  EXPECT_EQ(gf::squeeze(gf::reshape(x, {1, -1, 1}), {1, 2}).shape(), gf::Shape({1, 6}));
  EXPECT_TRUE(gf::contiguous(gf::transpose(x, 0, 1)).is_contiguous());
}

TEST(Views, RefuseWhatDoesNotFit) {
  EXPECT_RAISES(gf::ShapeError, gf::reshape(grid(), {4, -1}), "but got [4, -1] for int64[2, 3]");
  EXPECT_RAISES(gf::ShapeError, gf::reshape(grid(), {-1, -1}), "only one size can be -1");
  EXPECT_RAISES(gf::ShapeError, gf::expand(grid(), {4, 3}), "repeat those of size 1");
  EXPECT_RAISES(gf::IndexError, gf::permute(grid(), {0, 0}), "once");
  EXPECT_RAISES(gf::IndexError, gf::narrow(grid(), 1, 2, 2), "2 slices from 2");
}

TEST(Indexing, PicksElementsAndSlices) {
  const Tensor index = gf::tensor<int64_t>({{2, 2}, {0, 1}});
  EXPECT_TRUE(has_values(gf::gather(grid(), 1, index), {2, 2, 3, 4}));
  EXPECT_TRUE(has_values(gf::gather(grid(), 0, gf::tensor({{1, 0}})), {3, 1}));
  EXPECT_TRUE(has_values(gf::index_select(grid(), 1, gf::tensor({2, 0})), {2, 0, 5, 3}));
}

TEST(NativeIndexing, MatchesTheReferenceWithItsGradient) {
  for (const int axis : {0, 1}) {
    const Program program = [=](const Tensors& in) {
      const auto pick = [&](const Tensor& x) {
        return gf::sum(gf::square(gf::gather(x, axis, in[1]))) +
               gf::sum(gf::index_select(x, axis, in[1][0]));
      };
      return Tensors{gf::gather(in[0].to(gf::uint8), axis, in[1]), gf::grad(pick)(in[0])};
    };
    for (const int width : {1, 7, 8, 17}) {
      const Tensor x = sample({20, 20});
      EXPECT_TRUE(matches_reference(program, {x, sample({19, width}, gf::int64, 0, 20)}, 1e-6));
      EXPECT_TRUE(matches_reference(
          program, {other_layouts(x)[1], sample({width, 3}, gf::int32, 0, 2)}, 1e-6));
    }
  }
}

TEST(NativeIndexing, ABadIndexInAParallelLoopIsAnError) {
  const auto pick = [](const Tensor& x, const Tensor& i) {
    return gf::sum(gf::index_select(2 * x, 0, i));
  };
  const auto compiled = gf::compile(pick);
  const Tensor x = gf::ones({5, 20'000});
  EXPECT_RAISES(gf::IndexError, pick(x, gf::tensor({0, 5})),
                "index_select: each index must be in [0, 5), but got 5");
  EXPECT_RAISES(gf::IndexError, compiled(x, gf::tensor({-1, 4})), "but got -1 (shape_test.cpp:");
  EXPECT_TRUE(has_values(compiled(x, gf::tensor({0, 4})), {80'000}));
  EXPECT_RAISES(gf::IndexError, gf::index_select(gf::ones({0, 3}), 0, gf::tensor({0})), "[0, 0)");
}

}  // namespace
