#include <malloc.h>

#include "support/support.h"

namespace {

gf::MemoryInfo memory_now() { return gf::ExecutionContext::memory_info(); }

TEST(Caches, StayFlatOver100000ShapesAndNumbers) {
  const Tensor all = gf::ones({400, 400}, {gf::float64});
  const auto f = gf::compile([](const Tensor& x) { return gf::sum(x, 0); });
  const auto scaled = gf::compile([](const Tensor& x, double factor) { return x * factor; });
  const auto pass = [&](int64_t first) {
    for (int64_t i = first; i < 100'000; i += 2) {
      const int64_t rows = 1 + i / 316;
      const Tensor x = gf::narrow(gf::narrow(all, 0, 0, rows), 1, 0, 1 + i % 316);
      const Tensor y = scaled(gf::amax(f(x)), static_cast<double>(i));
      ASSERT_EQ(y.item<int64_t>(), i * rows);
    }
  };
  const auto kept = [] {
    gf::ExecutionContext::collect_garbage();
    return std::pair(memory_now().plan_bytes + memory_now().code_bytes + memory_now().live_bytes,
                     static_cast<int64_t>(mallinfo2().uordblks));
  };
  warnings_of([&] { pass(0); });
  const auto [counted, heap] = kept();
  pass(1);
  EXPECT_LT(kept().first - counted, 1 << 20);
  EXPECT_LT(kept().second - heap, 4 << 20);
}

TEST(Caches, AFunctionsPlansAreCountedUntilItIsGone) {
  const Tensor x = gf::ones(3);
  const int64_t before = memory_now().plan_bytes;
  {
    const auto f = gf::compile([](Tensor y) {
      for (int i = 0; i < 100; ++i) y = y * y;
      return y;
    });
    f(x);
    EXPECT_GT(memory_now().plan_bytes - before, 100 * 100);
  }
  EXPECT_EQ(memory_now().plan_bytes, before);
}

TEST(Caches, EagerPlansHaveALimitInBytes) {
  gf::ExecutionContext context;
  context.backend = "reference";
  const auto scope = context.enter();
  const int64_t before = memory_now().plan_bytes;
  // Each length is a kind of its own, and all would take over 100 MiB.
  for (Tensors parts(1000, gf::ones(1)); parts.size() < 1500; parts.push_back(parts[0]))
    ASSERT_EQ(gf::concat(parts).numel(), parts.size());
  EXPECT_LT(memory_now().plan_bytes - before, 64 << 20);
}

}  // namespace
