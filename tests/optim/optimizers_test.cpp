#include "support/support.h"

namespace {

using gf::optim::Adam;
using gf::optim::SGD;

/// Five steps down the sum of cubes from (1, -0.5). The expected values are PyTorch's.
template <class Optimizer, class Options>
void expect_path(const Options& options, const std::vector<double>& expected) {
  for (const bool disable : {true, false}) {
    const Variable p(gf::tensor({1.0, -0.5}));
    const Optimizer optimizer({p}, options);
    const auto step =
        gf::compile([&](const Optimizer& o) { o.step({3 * p * p}); }, {.disable = disable});
    for (int i = 0; i < 5; ++i) step(optimizer);
    EXPECT_TRUE(has_values(p, expected, 1e-13));
  }
}

TEST(SGD, FollowsPyTorch) {
  using Options = gf::optim::SGDOptions;
  expect_path<SGD>(Options{.lr = 0.1}, {0.35004467456733795, -1.3122441534731988});
  expect_path<SGD>(Options{.lr = 0.1, .momentum = 0.9, .weight_decay = 0.01},
                   {-0.8816705895081896, -3.0461413218302127});
  expect_path<SGD>(Options{.lr = 0.1, .momentum = 0.5, .nesterov = true},
                   {0.12962784488506274, -3.288971957910292});
}

TEST(Adam, FollowsPyTorch) {
  using Options = gf::optim::AdamOptions;
  expect_path<Adam>(Options(), {0.9950008761921899, -0.505001694628754});
  expect_path<Adam>(Options{.lr = 0.1, .betas = {0, 0.9}, .eps = 0.01, .weight_decay = 0.1},
                    {0.5957431030596885, -1.1282858307137622});
}

TEST(Adam, KeepsTheStateOfHalfPrecisionParametersInFloat32) {
  const Variable p(gf::ones(2, {gf::float16}));
  Adam({p}, {.lr = 0.5}).step({gf::tensor({0.0, 1e-4}, {gf::float16})});
  EXPECT_TRUE(has_values(p, {1, 0.5}));
}

TEST(Optimizers, ANewLearningRateNeedsNoCapture) {
  const Variable p(0.0);
  const SGD sgd({p}, {.lr = 1});
  const auto step = gf::compile([&] { sgd.step({gf::ones({})}); });
  step();
  sgd.lr().assign(10);
  step();
  EXPECT_TRUE(has_values(p, {-11}));
  EXPECT_EQ(step.stats().captures, 1);
}

TEST(Optimizers, RefuseBadArgumentsAndChangeNothing) {
  const Variable p(floats({1}));
  const Variable q(floats({2}));
  EXPECT_RAISES(gf::Error, Adam({p, q, p}), "parameters 0 and 2 are the same one");
  EXPECT_RAISES(gf::Error, Adam({p}, {.betas = {0.9, 1}}), "betas must be in [0, 1), but got 1");
  EXPECT_RAISES(gf::Error, SGD({p}, {.lr = not_a_number}), "lr must be");
  const SGD sgd({p, q});
  EXPECT_RAISES(gf::ShapeError, sgd.step({p}), "each of 2 parameters, but got 1");
  EXPECT_RAISES(gf::ShapeError, sgd.step({p, floats({1, 2})}), "gradient 1 must be float32[1]");
  EXPECT_RAISES(gf::DTypeError, sgd.step({p, gf::tensor({1.0})}), "but got float64[1]");
  EXPECT_TRUE(has_values(p, {1}));
}

TEST(Lbfgs, FindsAMinimumAndChangesNothingIfItsClosureRaises) {
  const Variable x(gf::tensor({-1.2, 1.0}));
  const gf::optim::LBFGS lbfgs(
      {x}, {.max_iter = 100, .line_search_fn = gf::optim::LineSearch::StrongWolfe});
  const auto valley = [&] { return 100 * gf::square(x[1] - x[0] * x[0]) + gf::square(1 - x[0]); };
  int calls = 0;
  EXPECT_RAISES(gf::Error,
                lbfgs.step([&] { return ++calls < 5 ? valley() : throw gf::Error("stop"); }),
                "stop");
  EXPECT_TRUE(has_values(x, {-1.2, 1}));
  EXPECT_TRUE(has_values(lbfgs.step(valley), {24.2}, 1e-12));
  EXPECT_TRUE(has_values(x, {1, 1}, 1e-4));
}

}  // namespace
