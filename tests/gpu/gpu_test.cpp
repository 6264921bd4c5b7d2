#include "support/support.h"

// The suite Gpu needs a driver, real or emulated. Most tests of the GPU are in python/gpu.

namespace {

TEST(Gpu, RunsWhereItsTensorsAre) {
  const Tensor x = sample({5, 7}), moved = x.to(gf::cuda());
  const auto gradient = gf::compile(gf::grad(
      [](const Tensor& a) { return gf::sum(gf::tanh(gf::matmul(a, gf::transpose(a, 0, 1)))); }));
  EXPECT_EQ(gradient(moved).device(), gf::cuda(0));
  EXPECT_EQ(gradient(x).device(), gf::cpu);
  EXPECT_TRUE(close(gradient(moved).to(gf::cpu), gradient(x), 1e-5));
  EXPECT_THAT([&] { gf::add(x, moved); },
              testing::ThrowsMessage<gf::Error>(HasSubstr("on cuda:0 and float32[5, 7] on cpu")));
}

TEST(Gpu, TrainsAModelThatWasMoved) {
  const auto train = [](gf::Device device) {
    gf::manual_seed(0);
    const auto layer = gf::nn::to(gf::nn::Linear(4, 2), device);
    const Tensor x = gf::rand({8, 4}, {.device = device});
    gf::optim::Adam optimizer(gf::parameters(layer));
    const auto step = gf::compile([&] {
      gf::GradientTape tape;
      const Tensor loss = gf::mean(gf::square(layer(x)));
      optimizer.step(tape.gradient(loss, optimizer.parameters()));
      return loss;
    });
    for (int i = 0; i < 3; ++i) step();
    return step().to(gf::cpu);
  };
  EXPECT_TRUE(close(train(gf::cuda()), train(gf::cpu), 1e-5));
}

TEST(NoDriver, IsNamedAsTheCause) {
  if (gf::cuda_device_count() > 0) GTEST_SKIP() << "this machine has a GPU";
  EXPECT_THAT([] { gf::cuda(); }, testing::ThrowsMessage<gf::Error>(HasSubstr("driver")));
  EXPECT_EQ(gf::ones({2}).device(), gf::cpu);
}

}  // namespace
