#include <sys/wait.h>
#include <unistd.h>

#include <thread>

#include "support/support.h"

namespace {

int64_t count_kernels(const Program& program, const Tensors& inputs) {
  const auto compiled = gf::compile(program);
  compiled(inputs);
  return compiled.stats().kernels;
}

TEST(Fusion, ASoftmaxIsOneKernel) {
  const Program softmax = [](const Tensors& in) { return Tensors{gf::softmax(in[0] * 0.5, -1)}; };
  for (const gf::Shape& shape : {gf::Shape{64, 100}, {3, 7, 10}, {1000}}) {
    EXPECT_EQ(count_kernels(softmax, {sample(shape)}), 1);
  }
}

TEST(Fusion, ASoftmaxAndItsGradientAreOneKernel) {
  const Program program = [](const Tensors& in) {
    return Tensors{
        gf::grad([&](const Tensor& x) { return gf::sum(gf::softmax(x, 1) * in[1]); })(in[0])};
  };
  EXPECT_EQ(count_kernels(program, {sample({64, 100}), sample({64, 100})}), 1);
}

TEST(Fusion, ViewsCostNoKernel) {
  const Program program = [](const Tensors& in) {
    return Tensors{gf::tanh(gf::narrow(gf::transpose(in[0], 0, 1), 0, 1, 4)) + in[0][2][3]};
  };
  EXPECT_EQ(count_kernels(program, {sample({9, 7})}), 1);
}

TEST(Fusion, ALongChainIsSplitIntoKernelsThatShareAnArena) {
  const auto chain = gf::compile([](Tensor x) {
    for (int i = 0; i < 1000; ++i) x = x + 1;
    return x;
  });
  EXPECT_TRUE(close(chain(gf::zeros(1024)), gf::full(1024, 1000.0)));
  EXPECT_EQ(chain.stats().kernels, 16);
  EXPECT_LE(chain.stats().kernels_compiled, 2);
  EXPECT_EQ(chain.stats().arena_bytes, 2 * 1024 * 4);
}

TEST(Fusion, EqualKernelsAreCompiledOnce) {
  const auto body = [](const Tensor& x) { return gf::exp(x) * 1.25; };
  gf::compile(body)(sample(23));
  const auto again = gf::compile(body);
  again(sample(23));
  EXPECT_EQ(again.stats().kernels, 1);
  EXPECT_EQ(again.stats().kernels_compiled, 0);
}

Tensors threaded_work(const Tensors& in) {
  const Tensor product = gf::matmul(in[0], gf::transpose(in[0], 0, 1));
  return {gf::sum(in[0] * in[0]), gf::sum(in[0], 0), gf::softmax(in[0], 1), product};
}

TEST(Threads, TheCountNeverChangesAResult) {
  const Tensors inputs = {sample({600, 1100})};
  Tensors expected;
  for (const int threads : {1, 2, 3, 8}) {
    const ThreadCountScope scope(threads);
    EXPECT_EQ(gf::get_num_threads(), threads);
    const Tensors results = gf::compile(threaded_work)(inputs);
    if (expected.empty()) expected = results;
    for (size_t i = 0; i < results.size(); ++i) EXPECT_TRUE(close(results[i], expected[i]));
  }
}

TEST(Threads, ABadCountIsRefused) {
  EXPECT_RAISES(gf::Error, gf::set_num_threads(0), "set_num_threads: the count must be from 1");
}

TEST(Threads, SeveralCallersShareThePool) {
  const Tensor x = gf::ones({300, 1000});
  std::vector<std::jthread> callers(4);
  for (std::jthread& caller : callers) {
    caller = std::jthread([&] {
      for (int i = 0; i < 50; ++i) EXPECT_EQ(gf::sum(x + x).item<float>(), 600'000);
    });
  }
}

TEST(Threads, AForkedChildComputesAndCompiles) {
  const ThreadCountScope scope(2);
  const Tensor x = gf::ones(1 << 20);
  ASSERT_EQ(gf::sum(x).item<float>(), 1 << 20);
  const pid_t child = fork();
  if (child == 0) {
    const auto fresh = gf::compile([](const Tensor& y) { return gf::sum(y * getpid()); });
    _exit(gf::sum(x).item<float>() == 1 << 20 && fresh(x).item<float>() > 0 ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

TEST(Memory, WhatCannotBeHadIsAnError) {
  EXPECT_RAISES(gf::Error, gf::zeros({1 << 30, 1 << 20}), "out of memory");
  EXPECT_RAISES(gf::ShapeError, gf::zeros({1LL << 40, 1LL << 40}), "must fit in 64 bits");
}

}  // namespace
