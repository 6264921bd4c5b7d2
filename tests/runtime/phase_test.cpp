#include <thread>

#include "support/support.h"

namespace {

using gf::Phase;

TEST(Phase, ScopesNestAndBelongToTheirThread) {
  {
    const gf::PhaseScope outer(Phase::Eval);
    std::thread([] { EXPECT_EQ(gf::current_phase(), Phase::Train); }).join();
    {
      const gf::PhaseScope inner(Phase::Train);
    }
    EXPECT_EQ(gf::current_phase(), Phase::Eval);
  }
  EXPECT_EQ(gf::current_phase(), Phase::Train);
}

TEST(Phase, IsGuardedThroughNestedCallsButOnlyIfItWasRead) {
  const auto inner = gf::compile([](const Tensor& x) { return gf::dropout(x, 1); });
  const auto outer = gf::compile([&](const Tensor& x) { return inner(x) + 1; });
  const auto told =
      gf::compile([](const Tensor& x) { return gf::dropout(x, 1, {.training = true}); });
  const Tensor x = floats({5});
  inner(x);
  for (const Phase phase : {Phase::Train, Phase::Eval, Phase::Train, Phase::Eval}) {
    const gf::PhaseScope scope(phase);
    EXPECT_TRUE(has_values(outer(x), {phase == Phase::Train ? 1.0 : 6.0}));
    EXPECT_TRUE(has_values(told(x), {0}));
  }
  EXPECT_EQ(outer.stats().captures, 2);
  EXPECT_EQ(told.stats().captures, 1);
}

TEST(Phase, AScopeInsideACompiledFunctionIsPartOfIt) {
  const auto f = gf::compile([](const Tensor& x) {
    const Tensor dropped = gf::dropout(x, 1);
    const gf::PhaseScope scope(Phase::Eval);
    return dropped + gf::dropout(x, 1);
  });
  EXPECT_TRUE(has_values(f(floats({5})), {5}));
  const gf::PhaseScope scope(Phase::Eval);
  EXPECT_TRUE(has_values(f(floats({5})), {10}));
}

TEST(Dropout, TheBackwardPassUsesTheMaskAndThePhaseOfTheForwardPass) {
  const auto plain = [](const Tensor& x) { return gf::dropout(x * x, 0.5); };
  for (const auto& f : {gf::compile(plain, {.disable = true}), gf::compile(plain)}) {
    const Tensor x = gf::full(256, 3.0);
    gf::GradientTape tape;
    tape.watch(x);
    const Tensor y = f(x);
    EXPECT_FALSE(close(f(x), y));
    const gf::PhaseScope scope(Phase::Eval);
    EXPECT_TRUE(close(1.5 * tape.gradient(y, x), y));
  }
}

TEST(Dropout, KeepsItsShareAndTheMean) {
  const Tensor y = gf::dropout(gf::ones(100'000), 0.2, {.generator = gf::Generator(1)});
  EXPECT_NEAR(gf::mean((y == 0).to(gf::float32)).item<double>(), 0.2, 0.005);
  EXPECT_TRUE(has_values(gf::amax(y), {1.25}));
}

TEST(BatchNorm, UpdatesItsStatisticsInTrainingAndUsesThemOutside) {
  for (const bool eager : {true, false}) {
    const Variable mean(gf::zeros(1), {.trainable = false});
    const Variable variance(gf::ones(1), {.trainable = false});
    const auto f = gf::compile(
        [&](const Tensor& x) {
          return gf::batch_norm(x, mean, variance, {.momentum = 0.5, .eps = 0});
        },
        {.disable = eager});
    const Tensor x = floats({2, 6}, {2, 1});
    EXPECT_TRUE(has_values(f(x), {-1, 1}));
    EXPECT_TRUE(has_values(mean, {2}));
    EXPECT_TRUE(has_values(variance, {4.5}));
    const gf::PhaseScope scope(Phase::Eval);
    EXPECT_TRUE(has_values(f(x), {0, 4 / std::sqrt(4.5)}, 1e-6));
    EXPECT_TRUE(has_values(mean, {2}));
  }
}

TEST(BatchNorm, ABadCallChangesNoStatistic) {
  const Variable mean(gf::zeros(1));
  EXPECT_RAISES(gf::Error, gf::batch_norm(gf::ones({2, 1}), mean, gf::ones(1)),
                "running_var must be a variable");
  EXPECT_TRUE(has_values(mean, {0}));
}

}  // namespace
