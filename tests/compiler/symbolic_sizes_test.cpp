#include "support/support.h"

namespace {

template <class Fn>
auto symbolic(Fn fn) {
  return gf::compile(std::move(fn), {.dynamic = true, .fullgraph = true});
}

TEST(SymbolicSizes, MayBeZeroWhenCaptured) {
  const auto f = symbolic([](const Tensor& x) {
    const Tensor part = gf::narrow(x, 0, 0, x.size(0) / 4);
    const Tensor flipped = gf::transpose(part, 0, 1);
    return gf::sum(gf::matmul(part, flipped)) + gf::sum(gf::matmul(flipped, part));
  });
  EXPECT_TRUE(has_values(f(gf::ones({3, 5})), {0}));
  EXPECT_TRUE(has_values(f(gf::ones({12, 5})), {45 + 75}));
}

TEST(SymbolicSizes, ThatComeToZeroLeaveARepeatedIndexOrDivisorUnchecked) {
  const auto f = symbolic([](const Tensor& x, const Tensor& k) {
    const Tensor rest = gf::narrow(x, 0, 3, x.size(0) - 3);
    const Tensor repeated = gf::expand(k, rest.size(0));
    return gf::sum(gf::index_select(rest, 0, repeated - 1)) +
           gf::sum(gf::floor_divide(rest.to(gf::int64), repeated));
  });
  const Tensor one = gf::ones(1, {gf::int64});
  EXPECT_TRUE(has_values(f(gf::ones(5), one), {4}));
  EXPECT_TRUE(has_values(f(gf::ones(3), one), {0}));
  EXPECT_TRUE(has_values(f(gf::ones(3), one * 0), {0}));
  EXPECT_RAISES(gf::IndexError, f(gf::ones(5), one * 3), "[0, 2)");
}

TEST(SymbolicSizes, OfATensorPassedTwiceReachOneGradient) {
  const auto f = symbolic([](const Tensor& a, const Tensor& b) {
    gf::GradientTape tape;
    tape.watch(a);
    return tape.gradient({b, gf::sum(a) + gf::sum(b * b)}, b);
  });
  for (const Tensor& x : {gf::ones(2), gf::ones(9)}) EXPECT_TRUE(close(f(x, x), x * 4));
}

TEST(SymbolicSizes, NestDeeply) {
  const auto f = symbolic([](Tensor x) {
    for (int i = 0; i < 40; ++i) x = gf::narrow(x, 0, 0, x.size(0) - x.size(0) / 8) + 1;
    return x;
  });
  EXPECT_TRUE(close(f(gf::zeros(20)), gf::full(7, 40.0)));
  EXPECT_TRUE(close(f(gf::zeros(5)), gf::full(5, 40.0)));
}

TEST(SymbolicSizes, AreCheckedAsFixedOnesAre) {
  const auto divide = symbolic([](const Tensor& x) { return x * (12 / (x.size(0) - 2)); });
  EXPECT_TRUE(has_values(divide(gf::ones(3)), {12, 12, 12}));
  EXPECT_RAISES(gf::ShapeError, divide(gf::ones(2)), "by zero");
  const auto limit = symbolic([](const Tensor& x) { return gf::amax(gf::minimum(x, x.size(0))); });
  EXPECT_TRUE(has_values(limit(gf::full(9, 200, {gf::uint8})), {9}));
  EXPECT_RAISES(gf::DTypeError, limit(gf::full(300, 200, {gf::uint8})),
                "fit in uint8, but got 300");
}

TEST(SymbolicSizes, WithARealNumberGiveADouble) {
  const auto f =
      symbolic([](const Tensor& x) { return x[0] * (x.size(0) > 2.5 ? 1.0 / x.size(0) : 0); });
  EXPECT_TRUE(has_values(f(gf::ones(3, {gf::float64})), {1.0 / 3}));
  EXPECT_TRUE(has_values(f(gf::ones(7, {gf::float64})), {1.0 / 7}));
}

TEST(SymbolicSizes, OfAnotherScaleGetAPlanOfTheirOwnWithNoCapture) {
  const auto block = [](const Tensor& x, const Tensor& w) {
    return gf::sum(gf::tanh(gf::matmul(gf::tanh(gf::matmul(x, w)), w)), 0);
  };
  const auto f = symbolic(block);
  const Tensor w = sample({64, 64}) / 8;
  const auto kernels_after = [&](int64_t rows) {
    const Tensor x = sample({rows, 64});
    EXPECT_TRUE(close(f(x, w), block(x, w), 1e-3));
    return f.stats().kernels;
  };
  const int64_t small = kernels_after(4);
  EXPECT_EQ(kernels_after(7), small);
  const int64_t both = kernels_after(40'000);
  EXPECT_GT(both, small);
  EXPECT_EQ(kernels_after(40'001), both);
  EXPECT_EQ(f.stats().captures, 1);
}

TEST(SymbolicSizes, ShowAsNumbersInErrors) {
  EXPECT_RAISES(gf::ShapeError, symbolic(gf::matmul)(gf::ones({2, 3}), gf::ones({4, 5})),
                "float32[2, 3] and float32[4, 5]");
}

}  // namespace
