#include "support/support.h"

namespace {

TEST(NativeRandomPrograms, MatchTheReference) {
  constexpr std::array sizes = {1, 2, 3, 4, 6, 8, 9, 17};
  // Each --gtest_random_seed gives other programs.
  const int first = testing::GTEST_FLAG(random_seed) * 1000;
  for (auto seed = static_cast<unsigned>(first); seed < static_cast<unsigned>(first) + 60; ++seed) {
    const int a = sizes[seed % 3];
    const int b = sizes[seed / 3 % 8];
    const int c = sizes[seed * 5 % 8];
    const Tensors inputs = {other_layouts(sample({b, c}, gf::float64))[seed % 3],
                            sample(c, gf::float64), sample({a, b, c}, gf::float64)};
    EXPECT_TRUE(matches_reference(random_program(seed), inputs, 1e-9)) << "seed " << seed;
  }
}

}  // namespace
