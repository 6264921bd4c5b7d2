#include "support/support.h"

namespace {

TEST(Reductions, GiveKnownValuesAndShapes) {
  const Tensor x = floats({1, 7, 7, 4, -5, 4}, {2, 3});
  EXPECT_TRUE(close(gf::sum(x, 0), floats({5, 2, 11})));
  EXPECT_TRUE(close(gf::mean(x, -1, {.keepdim = true}), floats({5, 1}, {2, 1})));
  EXPECT_TRUE(has_values(gf::amax(x) - gf::amin(x, 1), {6, 12}));
  EXPECT_TRUE(has_values(gf::argmax(x, 1), {1, 0}));
  EXPECT_TRUE(close(gf::argmin(x, {}, {.keepdim = true}), gf::full({1, 1}, 4)));
  EXPECT_TRUE(close(gf::sum(x > 1), gf::tensor(int64_t{4})));
  EXPECT_TRUE(has_values(gf::sum(gf::tensor(3.0), 0) + gf::argmax(gf::tensor(3.0)), {3}));
}

TEST(Reductions, NanWins) {
  std::vector<double> values(37);
  values[18] = values[33] = not_a_number;
  const Tensor x = floats(values);
  EXPECT_TRUE(has_values(both_ways([](auto& in) { return gf::argmax(in[0]); }, {x}), {18}));
  EXPECT_TRUE(has_values(both_ways([](auto& in) { return gf::argmin(in[0]); }, {x}), {18}));
  EXPECT_TRUE(has_values(both_ways([](auto& in) { return gf::amax(in[0]); }, {x}), {not_a_number}));
}

TEST(Reductions, AHalfPrecisionMeanDoesNotOverflow) {
  EXPECT_TRUE(has_values(gf::mean(gf::full(100'000, 8, {gf::float16})), {8}));
}

TEST(Reductions, RefuseWhatHasNoAnswer) {
  EXPECT_RAISES(gf::ShapeError, gf::amax(gf::ones({2, 0}), 1), "at least one element along axis 1");
  EXPECT_RAISES(gf::DTypeError, gf::mean(gf::arange(3)), "mean: needs a floating-point");
  EXPECT_RAISES(gf::IndexError, gf::sum(gf::ones({2, 2}), {1, -1}), "once");
  EXPECT_RAISES(gf::DTypeError, gf::softmax(gf::arange(3), 0), "softmax: needs a floating-point");
}

TEST(Matmul, GivesKnownValues) {
  const Tensor a = floats({1, 2, 3, 4}, {2, 2});
  EXPECT_TRUE(close(gf::matmul(a, a), floats({7, 10, 15, 22}, {2, 2})));
  EXPECT_TRUE(close(gf::matmul(a[0], a), floats({7, 10})));
  EXPECT_TRUE(close(gf::matmul(a, a[0]), floats({5, 11})));
  EXPECT_TRUE(close(gf::linear(a[0], a, floats({10, 20})), floats({15, 31})));
}

TEST(Matmul, ASoftmaxBetweenTwoKeepsItsAxis) {
  const auto attend = [](auto& in) {
    return gf::matmul(gf::softmax(gf::linear(in[0], in[1]), 0), in[2]);
  };
  const Tensors inputs = {floats({1, 0, 0, 2}, {2, 2}), floats({1, 1, 0, 1}, {2, 2}),
                          floats({1, 10}, {2, 1})};
  EXPECT_TRUE(has_values(both_ways(attend, inputs), {1.460971, 9.539028}, 1e-6));
}

TEST(Matmul, RefusesWhatDoesNotFit) {
  const Tensor x = gf::ones({128, 784});
  EXPECT_RAISES(
      gf::ShapeError, gf::matmul(x, gf::ones({256, 10})),
      "matmul: the inner sizes must match, but got float32[128, 784] and float32[256, 10]");
  EXPECT_RAISES(gf::DTypeError, gf::matmul(x, gf::ones(784, {gf::float64})), "one dtype");
  EXPECT_RAISES(gf::ShapeError, gf::matmul(gf::ones({2, 1, 1}), gf::ones({3, 1, 1})),
                "leading axes");
  EXPECT_RAISES(gf::ShapeError, gf::linear(x, x, gf::ones(5)), "the bias must broadcast");
}

TEST(Losses, GiveKnownValues) {
  const Tensor logits = gf::log(floats({1, 3, 2, 2}, {2, 2}));
  const Tensor labels = gf::tensor({0, 1});
  EXPECT_TRUE(has_values(gf::cross_entropy(logits, labels, {gf::Reduction::None}),
                         {std::log(4), std::log(2)}, 1e-6));
  EXPECT_TRUE(has_values(gf::cross_entropy(logits, labels), {std::log(8) / 2}, 1e-6));
  EXPECT_TRUE(has_values(gf::cross_entropy(floats({0, -inf, -1000}), 2), {1000}));
  EXPECT_TRUE(has_values(gf::mse_loss(floats({1, 5}), floats({2, 2})), {5}));
  EXPECT_TRUE(has_values(gf::mse_loss(floats({1, 5}), floats({2, 2}), {gf::Reduction::Sum}), {10}));
}

TEST(Losses, RefuseWhatDoesNotFit) {
  const Tensor logits = gf::ones({2, 3});
  EXPECT_RAISES(gf::IndexError, gf::cross_entropy(logits, gf::tensor({0, 3})),
                "each label must be in [0, 3), but got 3");
  EXPECT_RAISES(gf::DTypeError, gf::cross_entropy(logits, gf::ones(2)), "labels must be integers");
  EXPECT_RAISES(gf::ShapeError, gf::cross_entropy(logits, gf::tensor({0})), "labels of shape [2]");
  EXPECT_RAISES(gf::ShapeError, gf::mse_loss(logits, gf::ones(3)), "the shapes must be equal");
}

TEST(Attention, MaskedKeysTakeNoPartAndAQueryWithNoneGivesZero) {
  const Tensor keys = gf::arange(1030);
  const Tensor mask = gf::stack({keys >= 1028, keys < 0});
  const Tensors inputs = {gf::zeros({2, 4}), gf::zeros({1030, 4}),
                          gf::unsqueeze(keys.to(gf::float32), 1)};
  const auto attend = [&](const Tensors& in) {
    return gf::scaled_dot_product_attention(in[0], in[1], in[2], {.attn_mask = mask});
  };
  EXPECT_TRUE(has_values(both_ways(attend, inputs), {1028.5, 0}));
  for (const Tensor& gradient :
       gf::grad([&](const Tensors& in) { return gf::sum(attend(in)); })(inputs))
    EXPECT_TRUE(gf::all(gf::isfinite(gradient)));
}

}  // namespace
