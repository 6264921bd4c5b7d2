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

}  // namespace
