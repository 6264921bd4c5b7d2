#include "support/support.h"

namespace {

using gf::ellipsis;
using gf::none;
using gf::Slice;

TEST(Subscripts, TakeViewsAsNumPyDoes) {
  const Tensor x = gf::reshape(gf::arange(24.0), {2, 3, 4});
  EXPECT_TRUE(close(x.index({-1, Slice(1), none, Slice(none, none, -3)}),
                    floats({19, 16, 23, 20}, {2, 1, 2})));
  EXPECT_TRUE(has_values(x.index({ellipsis, 2, Slice(-9, 9, 3)}), {8, 11, 20, 23}));
  EXPECT_EQ(x.index({1, 2}).data<float>(), x.data<float>() + 20);
  EXPECT_RAISES(gf::IndexError, x.index({ellipsis, ellipsis}), "index: takes at most one ellipsis");
}

TEST(Subscripts, ABadIndexInAParallelLoopIsAnErrorAndANegativeOneIsNot) {
  const auto plain = [](const Tensor& x, const Tensor& i) { return gf::sum((2 * x).index({i})); };
  const Tensor x = gf::ones({5, 20'000});
  for (const auto& f : {gf::compile(plain, {.disable = true}), gf::compile(plain)}) {
    EXPECT_RAISES(gf::IndexError, f(x, gf::tensor({0, 5})), "must be in [-5, 5), but got 5");
    EXPECT_TRUE(has_values(f(x, gf::tensor({-5, 4})), {80'000}));
  }
}

TEST(Subscripts, ASymbolicBoundNeedsOnlyARangeGuard) {
  const auto f = gf::compile(
      [](const Tensor& table, const Tensor& x) {
        return table.index({Slice(none, x.size(0))}) + x.index({Slice(none, none, -1)});
      },
      {.dynamic = true});
  for (const int size : {3, 5, 9})
    EXPECT_TRUE(close(f(gf::arange(9), gf::arange(size)), gf::full(size, size - 1)));
  EXPECT_EQ(f.stats().captures, 1);
}

TEST(Subscripts, AMaskIsReadAndSoEndsACapture) {
  const auto positive = [](const Tensor& x) { return x.index({x > 0}); };
  EXPECT_TRUE(has_values(positive(floats({1, -2, 3})), {1, 3}));
  EXPECT_RAISES(gf::compiler::GraphCaptureError,
                gf::compile(positive, {.fullgraph = true})(floats({1, -2})), "index");
}

TEST(IndexPut, OnlyTheLastValueForAPlaceCountsOrGetsAGradient) {
  const auto put = [](const Tensor& values) {
    return gf::index_put(gf::zeros(3), {gf::tensor({2, 0, -1})}, values);
  };
  const Tensor values = floats({1, 2, 3});
  EXPECT_TRUE(has_values(both_ways([&](auto& in) { return put(in[0]); }, {values}), {2, 0, 3}));
  EXPECT_TRUE(
      has_values(gf::grad([&](const Tensor& v) { return gf::sum(put(v)); })(values), {0, 1, 1}));
}

TEST(Subscripts, BracketsTakeATensor) {
  const Tensor x = floats({1, 2, 3, 4, 5, 6}, {3, 2});
  const auto pick = [](const Tensors& in) { return in[0][in[1]]; };
  EXPECT_TRUE(close(both_ways(pick, {x, gf::tensor(-1)}), x[2]));
  EXPECT_TRUE(has_values(both_ways(pick, {x, gf::tensor({2, 0})}), {5, 6, 1, 2}));
  EXPECT_TRUE(close(Variable(x)[Variable(1)], x[1]));
  EXPECT_RAISES(gf::IndexError, x[gf::tensor(3)], "subscripts_test.cpp");
}

}  // namespace
