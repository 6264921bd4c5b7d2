#include "support/support.h"

namespace {

using In = const Tensor&;
using Nothing = std::tuple<>;

/// Each test runs eagerly and compiled.
class ControlFlow : public testing::TestWithParam<bool> {
 protected:
  template <class Fn>
  static auto way(Fn fn) {
    return gf::compile(std::move(fn), {.fullgraph = true, .disable = !GetParam()});
  }
};
INSTANTIATE_TEST_SUITE_P(EagerAndCompiled, ControlFlow, testing::Bool());

struct State {
  Tensor h, c;
  GRADFUSE_FIELDS(h, c)
};

TEST(NativeLoops, AScanAndItsGradientMatchTheReference) {
  for (const bool reverse : {false, true}) {
    const auto loss = [=](const Tensors& in) {
      const auto cell = [&](const State& now, In x) {
        const Tensor h = gf::tanh(gf::matmul(gf::concat({now.h, x}, 1), in[0])) + now.c;
        return std::pair(State{h, now.h}, gf::sum(h * h));
      };
      const auto [last, ys] = gf::scan(cell, State{in[1], -in[1]}, in[2], {.reverse = reverse});
      return gf::sum(last.c) + gf::sum(gf::cumsum(ys, 0));
    };
    for (const int64_t steps : {0, 1, 2, 5}) {
      const Tensors inputs = {sample({7, 4}, gf::float64), sample({5, 4}, gf::float64),
                              sample({steps, 5, 3}, gf::float64)};
      EXPECT_TRUE(matches_reference(gf::grad(loss), inputs, 1e-12)) << steps;
    }
  }
}

TEST_P(ControlFlow, AssignsEachStepAndOnlyOnTheBranchTaken) {
  const Variable total(gf::zeros({}));
  const auto run = way([&](In xs) {
    const auto step = [&](Nothing, In x) {
      gf::cond(x > 0, [&] { total.assign(2 * total + x); }, [] {});
      return std::pair(Nothing(), total.value());
    };
    return gf::scan(step, Nothing(), xs).second;
  });
  EXPECT_TRUE(has_values(run(floats({1, -5, 3})), {1, 1, 5}));
  EXPECT_TRUE(has_values(run(floats({-1, 1, -1})), {5, 11, 11}));
}

TEST_P(ControlFlow, ALoopThatRaisesChangesNoVariable) {
  const Variable total(gf::zeros({}));
  const auto step = [&](Nothing, In i) {
    total.assign(total + gf::index_select(gf::ones(2), 0, i)[0]);
    return std::pair(Nothing(), Nothing());
  };
  const auto run = way([&](In indices) { gf::scan(step, Nothing(), indices); });
  EXPECT_RAISES(gf::IndexError, run(gf::reshape(gf::arange(3), {3, 1})), "but got 2");
  EXPECT_TRUE(has_values(total.value(), {0}));
}

TEST_P(ControlFlow, AnUntakenBranchGivesNoGradientUnderVmap) {
  const auto root = [](In x) {
    return gf::cond(x > 0, [](In y) { return gf::sqrt(y); }, [](In y) { return 3 * y; }, x);
  };
  const auto gradient = way(gf::grad([&](In xs) { return gf::sum(gf::vmap(root)(xs)); }));
  EXPECT_TRUE(has_values(gradient(floats({-3, 4, 0})), {3, 0.25, 3}));
}

TEST_P(ControlFlow, ABranchTakesAModule) {
  const gf::nn::Linear layer(2, 1);
  const auto apply = way([](const gf::nn::Linear& model, In x) {
    return gf::cond(
        x[0] > 0, [](const gf::nn::Linear& m, In y) { return m(y); },
        [](const gf::nn::Linear& m, In y) { return m(-y); }, model, x);
  });
  EXPECT_TRUE(close(apply(layer, floats({-1, 2})), layer(floats({1, -2})), 1e-6));
}

TEST_P(ControlFlow, AWhileLoopHasBothModesWithAndWithoutABound) {
  const auto power = [](const gf::WhileOptions& options) {
    return [=](In x) {
      return gf::while_loop([](In c) { return c < 20; }, [&](In c) { return c * x; }, x, options);
    };
  };
  const Tensor xs = floats({2, 3, 25});
  EXPECT_TRUE(has_values(way(gf::vmap(power({})))(xs), {32, 27, 25}));
  EXPECT_TRUE(has_values(way(gf::vmap(gf::jacfwd(power({}))))(xs), {80, 27, 1}));
  EXPECT_TRUE(has_values(way(gf::vmap(gf::grad(power({.max_steps = 9}))))(xs), {80, 27, 1}));
  EXPECT_TRUE(has_values(way(gf::vmap(gf::grad(power({}))))(xs), {80, 27, 1}));
}

TEST_P(ControlFlow, EachStepDrawsOtherNumbersAndASeedFixesThem) {
  const auto draws = [] {
    const auto step = [](Nothing, Nothing) { return std::pair(Nothing(), gf::rand(2)); };
    return gf::scan(step, Nothing(), Nothing(), {.length = 3}).second;
  };
  gf::manual_seed(5);
  const Tensor expected = draws();
  EXPECT_FALSE(close(expected[0], expected[1]));
  gf::manual_seed(5);
  const auto run = way(draws);
  EXPECT_TRUE(close(run(), expected));
  EXPECT_FALSE(close(run(), expected));
}

TEST_P(ControlFlow, AMistakeNamesItsPath) {
  const Tensor x = gf::ones(2);
  const auto loop = [](const auto& step, const auto& init) {
    way([&] { gf::scan(step, init, Nothing(), {.length = 2}); })();
  };
  const auto shrink = [](const State& s, Nothing) { return std::pair(State{s.h, s.c[0]}, s.h); };
  EXPECT_RAISES(gf::Error, loop(shrink, State{x, x}), "scan: carry c must be float32[2]");
  const auto keep = [](const auto& carry, Nothing) { return std::pair(carry, Nothing()); };
  EXPECT_RAISES(gf::Error, loop(keep, std::pair(x, 0)), "scan: carry 1 must be a tensor");
  const auto read = [](In c, Nothing) { return std::pair(c * c[0].item<float>(), Nothing()); };
  EXPECT_RAISES(gf::Error, loop(read, x), "the body of scan runs once");
  const auto differ = way([&] {
    gf::cond(x[0] > 0, [&] { return std::pair(x, 1); }, [&] { return std::pair(x, 2); });
  });
  EXPECT_RAISES(gf::Error, differ(), "which is 1 at 1, but got 2 at 1");
}

TEST(Scan, RunsItsBodyAfreshOutsideCompile) {
  double factor = 2;
  const auto step = [&](In c, Nothing) { return std::pair(c * factor, Nothing()); };
  const auto square = [&] { return gf::scan(step, gf::ones({}), Nothing(), {.length = 2}).first; };
  EXPECT_TRUE(has_values(square(), {4}));
  factor = 3;
  EXPECT_TRUE(has_values(square(), {9}));
}

TEST(Scan, HasTheSameKernelsForAnyLength) {
  const auto kernels = [](int64_t length) {
    const auto gradient = gf::compile(gf::grad([=](In x) {
      const auto step = [](In c, Nothing) { return std::pair(gf::sin(c), Nothing()); };
      return gf::sum(gf::scan(step, x, Nothing(), {.length = length}).first);
    }));
    gradient(gf::ones(4));
    return gradient.stats().kernels;
  };
  EXPECT_EQ(kernels(100), kernels(100'000));
}

}  // namespace
