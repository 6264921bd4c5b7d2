#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <latch>
#include <thread>

#include "support/support.h"

namespace {

TEST(Threads, EightMakeTheFirstCallOfOneFunction) {
  Variable calls(0.0, {.trainable = false});
  const auto f = gf::compile([&](const Tensor& x) {
    calls += 1;
    return gf::grad([](const Tensor& y) { return gf::sum(gf::matmul(y, y)); })(x);
  });
  {
    std::latch ready(8);
    std::vector<std::jthread> threads;
    for (const int size : {3, 3, 5, 5, 8, 13, 130, 130}) {
      threads.emplace_back([&, size] {
        const Tensor x = gf::ones({size, size});
        ready.arrive_and_wait();
        EXPECT_TRUE(close(f(x), x * (2 * size)));
      });
    }
  }
  EXPECT_TRUE(has_values(calls.value(), {8}));
}

TEST(Fork, AChildUsesTheFunctionThatItsParentWasCompiling) {
  Variable calls(0.0, {.trainable = false});
  const auto f = gf::compile(
      [&](const Tensor& x, int64_t factor) {
        calls += 1;
        return gf::sum(x * factor);
      },
      {.recompile_limit = 1'000'000});
  const Tensor x = gf::ones(5);
  // No cache has the kernel for a new factor.
  std::atomic<int64_t> next = int64_t{getpid() % 1000} * 1000;
  const auto is_right = [&](int64_t factor) {
    return f(x, factor).item<float>() == static_cast<float>(5 * factor);
  };
  const std::jthread compiler([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      EXPECT_TRUE(is_right(++next));
      std::this_thread::sleep_for(std::chrono::microseconds(200));
    }
  });
  for (int round = 0; round < 20; ++round) {
    std::this_thread::sleep_for(std::chrono::microseconds(300 * round));
    const pid_t child = fork();
    if (child == 0) {
      alarm(60);
      _exit(is_right(next) && is_right(-next) ? 0 : 1);
    }
    int status = -1;
    waitpid(child, &status, 0);
    ASSERT_EQ(status, 0);
  }
}

TEST(LongChain, OfAMillionOperationsIsDifferentiatedAndDropped) {
  const Variable w(1.0);
  gf::GradientTape tape;
  Tensor y = gf::tensor(3.0);
  for (int i = 0; i < 1'000'000; ++i) y = y * w;
  EXPECT_TRUE(has_values(tape.gradient(y, w), {3e6}));
}

TEST(LongChain, PastTheLimitOfACaptureSuggestsScan) {
  const auto endless = gf::compile([](Tensor x) {
    for (int i = 0; i < 3'000'000; ++i) x = -x;
    return x;
  });
  EXPECT_RAISES(gf::compiler::GraphCaptureError, endless(gf::ones(2)), "scan");
}

}  // namespace
