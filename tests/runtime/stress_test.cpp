#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <latch>
#include <set>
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

void on_threads(int count, const std::function<void(int)>& work) {
  std::vector<std::jthread> threads(static_cast<size_t>(count));
  for (int i = 0; i < count; ++i) threads[static_cast<size_t>(i)] = std::jthread(work, i);
}

TEST(Threads, CallsThatRunEagerlyAlsoAssignOneAfterAnother) {
  const Variable a(0.0);
  const Variable b(0.0);
  const auto count = [&](const Tensor& x, int kind) {
    const Tensor next = a + x;
    if (kind == 0 && next.item<float>() > 0) std::this_thread::yield();
    a.assign(next);
    std::this_thread::yield();
    b += gf::sum(gf::expand(x, kind + 1)) / (kind + 1);
  };
  // Kind 0 reads a value, and each other kind needs a capture, for which the limit leaves one
  // short.
  const auto step = gf::compile(count, {.recompile_limit = 2});
  const auto gap = gf::compile([&] { return a - b; });
  warnings_of([&] {
    on_threads(4, [&](int kind) {
      for (int i = 0; i < 300; ++i) {
        step(gf::ones({}), kind);
        EXPECT_EQ(gap().item<float>(), 0);
      }
    });
  });
  EXPECT_GT(step.stats().fallbacks, 500);  // Racing first calls may capture past the limit.
  EXPECT_TRUE(has_values(gf::stack({a, b}), {1200, 1200}));
}

TEST(Threads, CallsThatRunEagerlyMayReadInAnyOrder) {
  const std::array weights = {Variable(1.0), Variable(2.0)};
  std::latch have_read(2);
  const auto f = gf::compile([&](int first) {
    const auto own = weights.at(static_cast<size_t>(first)).item<float>();
    have_read.arrive_and_wait();
    return own + weights.at(static_cast<size_t>(1 - first));
  });
  warnings_of([&] { on_threads(2, [&](int first) { EXPECT_TRUE(has_values(f(first), {3})); }); });
}

TEST(Threads, ConcurrentCallsDrawDifferentNumbers) {
  const auto draw = gf::compile([] { return gf::rand(50, {.dtype = gf::float64}); });
  std::array<Tensors, 4> draws;
  on_threads(4, [&](int thread) {
    for (int i = 0; i < 50; ++i) draws.at(static_cast<size_t>(thread)).push_back(draw());
  });
  std::set<double> seen;
  for (const Tensors& own : draws) {
    for (const double value : gf::concat(own).to_vector<double>()) seen.insert(value);
  }
  EXPECT_EQ(seen.size(), 10'000U);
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
