#include "support/support.h"

namespace {

TEST(WeightlessLayers, GiveWhatTheirFunctionsDoInACopyToo) {
  const gf::nn::Sequential model(gf::nn::Upsample(2), gf::nn::LeakyReLU(0.2), gf::nn::MaxPool2d(3),
                                 gf::nn::Mish(), gf::nn::PixelShuffle(2), gf::nn::AvgPool2d(2),
                                 gf::nn::AdaptiveAvgPool2d({1, 2}), gf::nn::Flatten(),
                                 gf::nn::LogSoftmax(1));
  const Tensor x = sample({2, 4, 6, 6});
  Tensor y = gf::leaky_relu(gf::interpolate(x, {.scale_factor = {2}}), {0.2});
  y = gf::avg_pool2d(gf::pixel_shuffle(gf::mish(gf::max_pool2d(y, 3)), 2), 2);
  y = gf::log_softmax(gf::flatten(gf::adaptive_avg_pool2d(y, {1, 2}), 1), 1);
  EXPECT_TRUE(close(model(x), y));
  EXPECT_TRUE(close(gf::compile(gf::clone(model))(x), y, 1e-6));
  EXPECT_TRUE(model.parameters().empty());
}

TEST(FrozenVariable, LeavesTheParametersAndTheTapeOfACompiledFunction) {
  const gf::nn::Linear layer(2, 1);
  const auto watched = gf::compile([&] {
    gf::GradientTape tape;
    return tape.gradient(gf::sum(layer(gf::ones(2))), layer.parameters());
  });
  EXPECT_EQ(watched().size(), 2);
  layer.weight.set_trainable(false);
  ASSERT_EQ(watched().size(), 1);
  EXPECT_TRUE(has_values(watched()[0], {1}));
  EXPECT_EQ(layer.state_dict().size(), 2);
  layer.weight.set_trainable(true);
  EXPECT_TRUE(has_values(watched()[0], {1, 1}));
}

}  // namespace
