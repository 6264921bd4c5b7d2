#include "support/support.h"

namespace {

Tensor option_input() { return floats({-1, 0.5, 0.3, -0.2}, {2, 2}).to(gf::float64); }

TEST(Options, TensorsGetTheirGradients) {
  const Tensor x = option_input();
  using Use = std::function<Tensor(const gf::StoredOperand&)>;
  const std::vector<Use> uses = {
      [&](const auto& s) { return gf::scaled_dot_product_attention(x, x, x, {.scale = s}); },
      [&](const auto& s) { return gf::leaky_relu(x, {s}); },
      [&](const auto& s) { return gf::elu(x, {.alpha = s}); },
      [&](const auto& s) { return gf::softplus(x, {.beta = s}); },
      [&](const auto& s) { return gf::pad(x, {1, 1}, {.value = s}); },
      [&](const auto& s) { return gf::linspace(0, s, 3, {gf::float64}); },
      [&](const auto& s) { return gf::layer_norm(x, 2, {.eps = s}); },
      [&](const auto& s) { return gf::var(x, {}, {.correction = s}); },
      [&](const auto& s) { return gf::clamp(x, {.max = s}); }};
  for (const Use& use : uses) {
    const auto loss = [&](const auto& s) { return gf::sum(gf::square(use(s))); };
    const Tensor slope = (loss(0.4 + 1e-6) - loss(0.4 - 1e-6)) / 2e-6;
    const auto of_tensor = [&](const Tensor& s) { return loss(s); };
    EXPECT_TRUE(close(gf::grad(of_tensor)(gf::tensor(0.4)), slope, 1e-6));
    EXPECT_TRUE(close(gf::compile(gf::grad(of_tensor))(gf::tensor(0.4)), slope, 1e-6));
  }
}

TEST(Options, KeepTheirTensorsAlive) {
  const auto make = [] {
    const Tensor limit = gf::tensor(1.F);
    return gf::ClampOptions{.min = -limit, .max = limit};
  };
  const gf::ClampOptions bounds = make();
  const gf::Operand kept = floats({-5, 5}) * 2;
  const Tensors others = {floats({7, 7}) * 2, gf::tensor(9.F) * 2};
  EXPECT_TRUE(has_values(gf::clamp(kept, bounds), {-1, 1}));
  EXPECT_TRUE(has_values(kept.tensor(), {-10, 10}));
}

TEST(Options, ReadAVariableEachTimeThatTheyAreUsed) {
  const Variable slope(0.5);
  const gf::LeakyReluOptions leaky{.negative_slope = slope};
  const gf::ClampOptions bounds{.min = slope};
  slope.assign(0.25);
  gf::GradientTape tape;
  const Tensor y = gf::leaky_relu(floats({-4}), leaky) + gf::clamp(floats({-4}), bounds);
  EXPECT_TRUE(has_values(y, {-0.75}));
  EXPECT_TRUE(has_values(tape.gradient(y, slope), {-3}));
}

TEST(Options, TakeAndGivePlainNumbers) {
  const Tensor x = option_input();
  gf::LeakyReluOptions options{0.2};
  options.negative_slope = options.negative_slope * 2;
  const double slope = options.negative_slope;
  EXPECT_EQ(slope, 0.4);
  EXPECT_TRUE(close(gf::leaky_relu(x, options), gf::leaky_relu(x, {.negative_slope = 0.4})));
  const std::optional<double> unset;
  EXPECT_TRUE(close(gf::scaled_dot_product_attention(x, x, x, {.scale = std::nullopt}),
                    gf::scaled_dot_product_attention(x, x, x, {.scale = unset})));
  options.negative_slope = gf::tensor(0.1);
  EXPECT_RAISES(gf::DTypeError, static_cast<double>(options.negative_slope), "no plain number");
  EXPECT_RAISES(gf::ShapeError, gf::elu(x, {x}), "alpha must be a number or a tensor with one");
}

}  // namespace
