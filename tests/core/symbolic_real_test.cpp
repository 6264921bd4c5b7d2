#include <sstream>

#include "support/support.h"

namespace {

/// Checks a function against its compiled form, and counts its captures for each dtype.
int64_t captures_for_sizes(const std::function<Tensor(const Tensor&)>& function) {
  const auto compiled = gf::compile(function, {.dynamic = true});
  for (const gf::DType dtype : {gf::float32, gf::float64}) {
    for (const int n : {3, 5, 7}) {
      const Tensor x = gf::ones(n, {dtype});
      EXPECT_TRUE(close(compiled(x), function(x)));
    }
  }
  return compiled.stats().captures / 2;
}

TEST(SymbolicReal, ArithmeticStaysSymbolic) {
  EXPECT_EQ(captures_for_sizes([](const Tensor& x) {
              const gf::Dim n = x.size(0);
              auto scale = 1.0 / n;
              scale *= -(n * 0.5F + 2) / n;
              return gf::leaky_relu(-x * scale - 9, {1.0 / n}) * gf::pow(n, -0.5) +
                     gf::tensor(n - 0.5);
            }),
            1);
}

TEST(SymbolicReal, ConvertingOrComparingItSpecialisesItsSizes) {
  EXPECT_EQ(captures_for_sizes([](const Tensor& x) { return x * std::sqrt(1.0 / x.size(0)); }), 3);
  EXPECT_EQ(captures_for_sizes([](const Tensor& x) { return 1.0 / x.size(0) < 0.25 ? x : -x; }), 3);
}

TEST(SymbolicReal, ServesWhereADoubleDoes) {
  const gf::Dim n = 4;
  const double plain = 1.0 / n;
  auto kept = n * 0.5;
  EXPECT_EQ(plain, 0.25);
  EXPECT_EQ(sqrt(1.0 / n), 0.5);
  EXPECT_EQ(std::pow(kept, 2), 4);
  EXPECT_EQ(n > 2 ? 1.0 / n : 0.5, 0.25);
  EXPECT_TRUE(kept < n && n > kept && kept == 2 && 2.0 == kept && kept != 1.0 / n && n == 4.0);
  EXPECT_EQ(n > 2 ? 1.0 / n : 0, 0.25);
  EXPECT_EQ(static_cast<int>(n * 0.8), 3);
  EXPECT_EQ(static_cast<float>(1.F / n), 0.25F);
  double total = 1;
  total += kept;
  total *= 1.0 / n;
  EXPECT_EQ(total, 0.75);
  kept = 3;
  std::ostringstream text;
  text << kept / n;
  EXPECT_EQ(text.str(), "0.75");
  EXPECT_EQ((gf::ones(1, {gf::int32}) * kept).dtype(), gf::float32);
}

}  // namespace
