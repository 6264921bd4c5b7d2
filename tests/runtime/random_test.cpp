#include <numbers>

#include "support/support.h"

namespace {

Tensors two_draws() {
  gf::rand(3);
  return {gf::rand(64), gf::rand({8, 8}, {.dtype = gf::float64})};
}

TEST(Random, ASeedGivesTheSameDrawsEagerOrCompiled) {
  const auto inner = gf::compile(two_draws);
  const auto nested = gf::compile([&] { return inner(); });
  const auto reference = gf::compile(two_draws, {.backend = "reference"});
  gf::manual_seed(5);
  const std::array expected = {two_draws(), two_draws(), two_draws(), two_draws()};
  EXPECT_FALSE(close(expected[0][0], expected[1][0]));
  gf::manual_seed(5);
  const std::array got = {inner(), nested(), inner(), reference()};
  for (size_t call = 0; call < got.size(); ++call) {
    for (const size_t i : {0U, 1U}) EXPECT_TRUE(close(got[call][i], expected[call][i]));
  }
}

TEST(Random, FollowsItsStatedFormula) {
  // Worked out from the formula in the manual, with another implementation of Threefry.
  const gf::Generator generator(42);
  EXPECT_TRUE(
      has_values(gf::rand(3, {.generator = generator}) * 0x1p24, {10209248, 857884, 4099579}));
}

TEST(Random, IsUniformBelowOneInEveryDtype) {
  for (const gf::DType dtype : float_dtypes) {
    const Tensor x =
        gf::rand(100'000, {.dtype = dtype, .generator = gf::Generator(1)}).to(gf::float64);
    EXPECT_GE(gf::amin(x).item<double>(), 0);
    EXPECT_LT(gf::amax(x).item<double>(), 1);
    EXPECT_NEAR(gf::mean(x).item<double>(), 0.5, 0.005);
    EXPECT_NEAR(gf::mean(x * x).item<double>(), 1.0 / 3, 0.005);
  }
}

TEST(Random, AGeneratorMadeInsideACompiledFunctionStartsAfreshInEachCall) {
  const auto draw = [] { return gf::rand(5, {.generator = gf::Generator(9)}); };
  const auto compiled = gf::compile(draw);
  compiled();
  EXPECT_TRUE(close(compiled(), draw()));
}

TEST(Random, SeedingCannotBeCaptured) {
  EXPECT_RAISES(gf::compiler::GraphCaptureError, gf::compile([] { gf::manual_seed(1); })(),
                "manual_seed");
}

TEST(Random, AGeneratorMadeInsideCannotBeKept) {
  std::optional<gf::Generator> kept;
  const auto f = gf::compile([&] { return gf::rand(2, {.generator = kept.emplace(1)}); });
  EXPECT_RAISES(gf::compiler::GraphCaptureError, f(), "outlives the call");
}

TEST(Random, EveryDistributionGivesTheSameDrawsEagerOrCompiled) {
  const auto draw = [] {
    const Tensor weights = gf::arange(1.0, 8.0);
    return Tensors{gf::randn(37),
                   gf::randint(-5, 1000, 9),
                   gf::randperm(19),
                   gf::multinomial(weights, 5),
                   gf::multinomial(weights, 9, {.replacement = true}),
                   gf::dropout(weights)};
  };
  const auto compiled = gf::compile(draw, {.fullgraph = true});
  gf::manual_seed(3);
  const std::array expected = {draw(), draw()};
  gf::manual_seed(3);
  for (const Tensors& call : expected) {
    const Tensors found = compiled();
    for (size_t i = 0; i < found.size(); ++i) EXPECT_TRUE(close(found[i], call[i])) << i;
  }
}

TEST(Random, TheOtherDistributionsFollowTheirStatedFormulas) {
  const gf::Generator uniform(42);
  const Tensor u = gf::rand(99, {gf::float64, uniform});
  const Tensor v = gf::rand(99, {gf::float64, uniform});
  EXPECT_TRUE(close(gf::randn(99, {gf::float64, gf::Generator(42)}),
                    gf::sqrt(-2 * gf::log(1 - u)) * gf::cos(2 * std::numbers::pi * v)));
  EXPECT_TRUE(close(gf::randperm(99, {.generator = gf::Generator(42)}), gf::argsort(u)));
  // The low bits of the draw above.
  EXPECT_TRUE(has_values(gf::randint(0, 1 << 16, 3, {.generator = gf::Generator(42)}),
                         {10209248 % 65536, 857884 % 65536, 4099579 % 65536}));
  const Tensor weights = gf::ones(99);
  EXPECT_TRUE(
      close(gf::multinomial(weights, 99, {.generator = gf::Generator(42)}), gf::argsort(u)));
  EXPECT_TRUE(
      close(gf::multinomial(weights, 99, {true, gf::Generator(42)}), (u * 99).to(gf::int64)));
  EXPECT_TRUE(close(gf::dropout(weights, 0.5, {.generator = gf::Generator(42)}) == 0,
                    gf::rand(99, {.generator = gf::Generator(42)}) < 0.5));
}

TEST(Random, DrawsHaveTheirDistributions) {
  const gf::Generator generator(1);
  const Tensor normal = gf::randn(200'000, {.generator = generator});
  for (const auto& [power, moment] : {std::pair(1, 0), {2, 1}, {4, 3}})
    EXPECT_NEAR(gf::mean(gf::pow(normal, power)).item<double>(), moment, 0.01 * power);

  const auto shares = [](const Tensor& draws, int classes) {
    return gf::mean(gf::one_hot(gf::flatten(draws), classes), 0, {.dtype = gf::float32});
  };
  EXPECT_TRUE(has_values(shares(gf::randint(1, 4, 100'000, {.generator = generator}), 5),
                         {0, 1.0 / 3, 1.0 / 3, 1.0 / 3, 0}, 0.005));
  const Tensor weights = gf::expand(floats({0, 1, 6, 0, 3}), {100'000, 5});
  for (const bool replacement : {false, true}) {
    const Tensor found = shares(gf::multinomial(weights, 1, {replacement, generator}), 5);
    EXPECT_TRUE(has_values(found, {0, 0.1, 0.6, 0, 0.3}, 0.005));
    EXPECT_TRUE(has_values(found[0] + found[3], {0}));
  }
}

}  // namespace
