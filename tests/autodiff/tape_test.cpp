#include <thread>

#include "support/support.h"

namespace {

TEST(Tape, SumsOverTargetsAndTakesASeed) {
  const Variable w(floats({1, 2}));
  gf::GradientTape tape;
  const Tensor y = w * w;
  const Tensor z = gf::sum(y) * 10;
  EXPECT_TRUE(has_values(tape.gradient(std::pair(y, z), w), {22, 44}));
  EXPECT_TRUE(has_values(tape.gradient(y, w, {.seed = floats({1, -1})}), {2, -4}));
  EXPECT_TRUE(has_values(tape.gradient(z, y), {10, 10}));
  EXPECT_RAISES(gf::ShapeError, tape.gradient(y, w, {.seed = floats({1})}), "the seed must be");
}

TEST(Tape, SumsOverTheReadsOfAVariableWithTheValuesThatTheySaw) {
  const auto twice = [](const Variable& w) {
    const Tensor before = w * w;
    w.assign(w * 10);
    return before + w * w;
  };
  for (const bool disable : {true, false}) {
    const Variable w(2.0);
    gf::GradientTape tape;
    const Tensor y = gf::compile(twice, {.disable = disable})(w);
    EXPECT_TRUE(has_values(tape.gradient(y, w), {4 + 40}));
  }
}

TEST(Tape, NamesASourceThatIsNotReached) {
  const std::map<std::string, Variable> weights = {{"idle", Variable(1.0)},
                                                   {"used", Variable(2.0)}};
  gf::GradientTape tape;
  const Tensor y = weights.at("used") * gf::detach(weights.at("idle"));
  EXPECT_RAISES(gf::AutodiffError, tape.gradient(y, weights), "do not depend on source idle");
  EXPECT_TRUE(has_values(tape.gradient(y, weights, {.allow_unused = true}).at("idle"), {0}));
}

TEST(Tape, RefusesWhatItDidNotRecord) {
  const Variable w(1.0);
  gf::GradientTape unwatching({.watch_variables = false});
  gf::GradientTape tape;
  const Tensor y = w * 2;
  tape.stop();
  EXPECT_RAISES(gf::AutodiffError, tape.gradient(y * 2, w), "recorded no target");
  EXPECT_RAISES(gf::AutodiffError, unwatching.gradient(y, w), "recorded no target");
  EXPECT_RAISES(gf::AutodiffError, tape.gradient(y, gf::arange(2)), "must be floating-point");
  EXPECT_TRUE(has_values(tape.gradient(y, w), {2}));
}

TEST(Tape, BelongsToItsThreadAndCapture) {
  const Variable w(1.0);
  gf::GradientTape tape;
  const Tensor y = w * 2;
  std::thread([&] { EXPECT_RAISES(gf::AutodiffError, tape.gradient(y, w), "belongs to"); }).join();
  EXPECT_RAISES(gf::AutodiffError, gf::compile([&] { return tape.gradient(y, w); })(),
                "belongs to");
}

TEST(Tape, AGradientIsDifferentiatedOnlyWithCreateGraph) {
  const Variable w(2.0);
  const Variable x(3.0);
  const auto f = gf::compile([&] { return w * x * x * x; });
  gf::GradientTape tape;
  const Tensor y = f();
  const Tensor severed = tape.gradient(y, x);
  EXPECT_RAISES(gf::AutodiffError, tape.gradient(y + severed * severed, w), "create_graph");
  const Tensor slope = tape.gradient(y, x, {.create_graph = true});
  const auto [dw, dx] = tape.gradient(y + slope * slope, std::pair(w, x));
  EXPECT_TRUE(has_values(dw, {2943}));
  EXPECT_TRUE(has_values(dx, {3942}));
}

TEST(Tape, AConstantGradientHasADerivativeOfZero) {
  const Variable x(3.0);
  gf::GradientTape tape;
  EXPECT_TRUE(has_values(tape.gradient(tape.gradient(x * 5, x, {.create_graph = true}), x), {0}));
}

TEST(Tape, AnOuterTapeSeesAnInnerBackwardPass) {
  const Variable x(3.0);
  gf::GradientTape outer;
  gf::GradientTape inner;
  EXPECT_TRUE(has_values(outer.gradient(inner.gradient(x * x * x, x), x), {18}));
}

TEST(Tape, ACompiledCallHasACompiledBackwardPass) {
  const Variable w(sample({8, 8}));
  const auto f = gf::compile([&](const Tensor& x) { return gf::sum(gf::tanh(gf::matmul(x, w))); });
  const auto differentiate = [&] {
    gf::GradientTape tape;
    const Tensor y = f(gf::ones({4, 8}));
    const int64_t before = f.stats().kernels;
    tape.gradient(y, w);
    return f.stats().kernels - before;
  };
  EXPECT_EQ(differentiate(), 2);
  EXPECT_EQ(differentiate(), 0);
  EXPECT_EQ(f.stats().captures, 1);
}

TEST(Tape, RefusesASourceThatFeedsAnotherOutputOfItsCall) {
  const Variable w(2.0);
  const auto f = gf::compile([&] {
    const Tensor hidden = w * 3;
    return std::tuple(hidden, hidden * hidden, w * 5);
  });
  gf::GradientTape tape;
  const auto [hidden, loss, apart] = f();
  EXPECT_RAISES(gf::AutodiffError, tape.gradient(loss + hidden, hidden), "feeds another");
  EXPECT_TRUE(has_values(tape.gradient(loss * apart, apart), {36}));
}

TEST(Tape, ADeepGraphDoesNotOverflowTheStack) {
  const Tensor w = floats({1});
  gf::GradientTape tape;
  tape.watch(w);
  Tensor y = floats({3});
  for (int i = 0; i < 200'000; ++i) y = y * w;
  EXPECT_TRUE(has_values(tape.gradient(y, w), {600'000}));
}

}  // namespace
