// Python's tests compare every operation with PyTorch. These are the C++ spellings of those that no
// other file here calls.

#include <numbers>

#include "support/support.h"

namespace {

using std::numbers::ln2;

TEST(KnownValues, OfElementwiseOperations) {
  const Tensor x = floats({-1, 0, 1});
  EXPECT_TRUE(close(gf::linspace(-1, 1, 3), x));
  EXPECT_TRUE(has_values(gf::stack({eq(x, 0), ne(x, 0), lt(x, 0), le(x, 0), gt(x, 0), ge(x, 0)}),
                         {0, 1, 0, 1, 0, 1, 1, 0, 0, 1, 1, 0, 0, 0, 1, 0, 1, 1}));
  EXPECT_TRUE(has_values(gf::masked_fill(x, x < 0, 5), {5, 0, 1}));
  EXPECT_TRUE(has_values(gf::elu(x * ln2, {.alpha = 2}), {-1, 0, ln2}, 1e-6));
  EXPECT_TRUE(close(gf::logaddexp(x, x), x + ln2, 1e-6));
}

TEST(KnownValues, OfRearrangements) {
  const Tensor m = floats({1, 2, 3, 4}, {2, 2});
  EXPECT_TRUE(has_values(gf::tril(m), {1, 0, 3, 4}));
  EXPECT_TRUE(has_values(gf::triu(m, 1), {0, 2, 0, 0}));
  EXPECT_TRUE(has_values(gf::diag(gf::diagonal(m)), {1, 0, 0, 4}));
  EXPECT_TRUE(has_values(gf::repeat_interleave(m[0], 2), {1, 1, 2, 2}));
  EXPECT_TRUE(has_values(gf::scatter_add(m[0], 0, gf::tensor({1, 1}), m[1]), {1, 9}));
  const auto [values, indices] = gf::topk(floats({3, 9, 5}), 2);
  EXPECT_TRUE(has_values(values, {9, 5}));
  EXPECT_TRUE(has_values(indices, {1, 2}));
}

TEST(KnownValues, OfLinearAlgebra) {
  EXPECT_TRUE(has_values(gf::linalg::cross(floats({1, 0, 0}), floats({0, 2, 0})), {0, 0, 2}));
  const Tensor indefinite = floats({1, 2, 2, 1}, {2, 2});
  EXPECT_TRUE(has_values(gf::linalg::cholesky_ex(indefinite).info, {2}));
  EXPECT_RAISES(gf::LinAlgError, gf::linalg::cholesky(indefinite), "positive");
}

TEST(KnownValues, OfLayersAndLosses) {
  const Tensor x = floats({1, 3, 6, 2}, {1, 4, 1});
  EXPECT_TRUE(has_values(gf::group_norm(x, 2), {-1, 1, 1, -1}, 1e-4));
  EXPECT_TRUE(has_values(gf::nn::LayerNorm(2)(gf::reshape(x, {2, 2})), {-1, 1, 1, -1}, 1e-4));
  EXPECT_TRUE(has_values(gf::adaptive_avg_pool2d(x, {2, 1}), {2, 4}));
  EXPECT_TRUE(has_values(gf::conv3d(gf::ones({1, 2, 2, 3}), gf::ones({1, 1, 2, 2, 2})), {8, 8}));
  EXPECT_TRUE(has_values(gf::nll_loss(floats({-1, -2}, {1, 2}), gf::tensor({1})), {2}));
  EXPECT_TRUE(
      has_values(gf::binary_cross_entropy_with_logits(gf::zeros(2), floats({0, 1})), {ln2}, 1e-6));
}

TEST(KnownValues, TheDefaultGeneratorIsTheOneThatIsSeeded) {
  gf::manual_seed(7);
  EXPECT_EQ(gf::default_generator().initial_seed(), 7U);
  EXPECT_TRUE(close(gf::rand(3), gf::rand(3, {.generator = gf::Generator(7)})));
}

}  // namespace
