#include <future>

#include "support/support.h"

namespace {

Tensor on_another_thread(const std::function<Tensor()>& work) {
  return std::async(std::launch::async, work).get();
}

TEST(GradientsAndThreads, WorkOnAnotherThreadRaises) {
  const auto f = [](const Tensor& w) { return w * w + on_another_thread([&] { return w * 3; }); };
  const Tensor one = gf::tensor(1.F);
  EXPECT_RAISES(gf::AutodiffError, gf::grad(f)(one), "another thread computed");
  EXPECT_RAISES(gf::AutodiffError, gf::jvp(f, one, one), "another thread computed");
  EXPECT_RAISES(gf::AutodiffError, gf::vjp(f, one), "another thread computed");
}

TEST(GradientsAndThreads, ATapeRaisesOnlyIfThatWorkReachesItsTarget) {
  const Variable w(3.0);
  gf::GradientTape tape;
  const Tensor elsewhere = on_another_thread([&] { return gf::exp(w * 0); });
  EXPECT_RAISES(gf::AutodiffError, tape.gradient(w * elsewhere, w), "another thread computed");
  EXPECT_TRUE(has_values(tape.gradient(w * w * gf::detach(elsewhere), w), {6}));
}

TEST(GradientsAndThreads, ThreadsDifferentiateAndEvaluateTheSameValuesAtOnce) {
  const Variable w(3.0);
  const Tensor x = gf::tensor(2.F);
  const auto work = [&] {
    for (int i = 0; i < 200; ++i) {
      EXPECT_TRUE(has_values(w * x, {6}));
      gf::GradientTape tape;
      tape.watch(x);
      EXPECT_TRUE(has_values(tape.gradient(w * w * x, w), {12}));
    }
  };
  std::vector<std::future<void>> threads(4);
  for (auto& thread : threads) thread = std::async(std::launch::async, work);
  for (auto& thread : threads) thread.get();
}

TEST(DroppedGradients, AnUntakenLaneAddsNothing) {
  const auto shifted = gf::custom_vjp([](const Tensor& x) { return x; },
                                      [](const Tensor& x) { return std::pair(x, std::tuple()); },
                                      [](std::tuple<>, const Tensor& g) { return g + 1; });
  const auto gradient_through = [](const std::function<Tensor(const Tensor&)>& branch) {
    const auto total = [&](const Tensor& w) {
      const auto lane = [&](const Tensor& x) {
        return gf::cond(x > 0, [&] { return branch(w * x); }, [&] { return x * 0; });
      };
      return gf::sum(gf::vmap(lane)(floats({1, -1, -1})));
    };
    return gf::grad(total)(gf::tensor(1.F));
  };
  EXPECT_TRUE(has_values(gradient_through([&](const Tensor& y) { return shifted(y); }), {2}));
  EXPECT_TRUE(has_values(gradient_through([](const Tensor& y) { return gf::sqrt(y - 1); }), {inf}));
}

TEST(DroppedGradients, AnOpaqueFunctionThatReadsValuesHasNoDerivative) {
  const std::vector<std::function<float(const Tensor&)>> reads = {
      [](const Tensor& x) { return x.item<float>(); },
      [](const Tensor& x) { return x.to_vector<float>()[0]; },
      [](const Tensor& x) { return *x.data<float>(); }};
  for (const auto& read : reads) {
    const auto f = gf::compiler::allow_in_graph(
        [read](const Tensor& x) { return gf::tensor(std::exp(read(x))); });
    EXPECT_TRUE(has_values(gf::compile(f)(gf::tensor(0.F)), {1}));
    EXPECT_RAISES(gf::AutodiffError, gf::compile(gf::grad(f))(gf::tensor(0.F)), "custom_vjp");
  }
}

}  // namespace
