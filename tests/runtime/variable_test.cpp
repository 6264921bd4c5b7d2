#include <thread>

#include "support/support.h"

namespace {

TEST(Variable, CopiesShareTheCellAndReadsKeepTheirValue) {
  const Variable v(floats({1, 2}));
  const Tensor before = v;
  Variable(v).assign(v * 3);
  v -= 1;
  EXPECT_TRUE(has_values(v, {2, 5}));
  EXPECT_TRUE(has_values(before, {1, 2}));
}

TEST(Variable, KeepsItsShapeAndDtype) {
  const Variable v(gf::tensor({1, 2}));
  EXPECT_FALSE(v.trainable());
  EXPECT_RAISES(gf::ShapeError, v.assign(gf::tensor({1})), "int32[2], but got int32[1]");
  EXPECT_RAISES(gf::DTypeError, v /= 2, "int32[2], but got float32[2]");
  EXPECT_RAISES(gf::DTypeError, Variable(1).assign(0.5), "must fit in int64");
  EXPECT_TRUE(has_values(v, {1, 2}));
}

TEST(CompiledVariables, AreLiveAndAssignedInOrder) {
  const Variable v(floats({1, 2, 3, 4}, {2, 2}));
  const auto step = gf::compile([&] {
    const Tensor before = v;
    v.assign(gf::transpose(v, 0, 1));
    v += 10;
    return v - before;
  });
  EXPECT_TRUE(has_values(step(), {10, 11, 9, 10}));
  v.assign(floats({0, 5, 0, 0}, {2, 2}));
  step();
  EXPECT_TRUE(has_values(v, {10, 10, 15, 10}));
  EXPECT_EQ(step.stats().captures, 1);
}

TEST(CompiledVariables, MayBePassedTwice) {
  const auto f = gf::compile([](const Variable& a, const Variable& b) {
    a.assign(a + 10);
    return a * b;
  });
  const Variable t(floats({1, 2, 3}));
  EXPECT_TRUE(has_values(f(gf::clone(t), gf::clone(t)), {11, 24, 39}));
  EXPECT_TRUE(has_values(f(t, t), {121, 144, 169}));
}

TEST(CompiledVariables, MayBeBothPassedAndClosedOverInEitherOrder) {
  for (const bool shared_first : {true, false}) {
    const Variable closed(1.0);
    const Variable other(100.0);
    const auto f = gf::compile([&](const Variable& passed) {
      passed += 1;
      return closed + 0;
    });
    EXPECT_TRUE(has_values(f(shared_first ? closed : other), {shared_first ? 2.0 : 1.0}));
    EXPECT_TRUE(has_values(f(shared_first ? other : closed), {2}));
    EXPECT_TRUE(has_values(other, {101}));
  }
}

TEST(CompiledVariables, PassThroughNestedCallsAndResults) {
  const auto bump = gf::compile([](const Variable& v) { return v += 1; });
  const auto twice = gf::compile([&](const Variable& v) { return bump(bump(v)); });
  for (const double start : {0.0, 10.0}) {
    const Variable v(start);
    EXPECT_EQ(twice(v).id(), v.id());
    EXPECT_TRUE(has_values(v, {start + 2}));
  }
  EXPECT_EQ(twice.stats().captures, 1);
}

TEST(CompiledVariables, CannotBeMadeUnderCapture) {
  const auto f = gf::compile([](const Tensor& x) { return Variable(x).value(); });
  EXPECT_RAISES(gf::compiler::GraphCaptureError, f(gf::ones(2)), "cannot make a variable");
}

TEST(CompiledVariables, CallsThatAssignRunOneAfterAnother) {
  const Variable count(0);
  const auto bump = gf::compile([&] { count += 1; });
  std::vector<std::jthread> threads(4);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      for (int i = 0; i < 500; ++i) bump();
    });
  }
  threads.clear();
  EXPECT_EQ(count.item<int>(), 2000);
}

TEST(CompiledVariables, AnUpdateReadsOnlyOldValues) {
  for (const bool eager : {true, false}) {
    const Variable v(floats({1, 2, 4, 8, 16}));
    gf::compile([&] { v.assign(v - gf::flip(v, 0)); }, {.disable = eager})();
    EXPECT_TRUE(has_values(v, {-15, -6, 0, 6, 15}));
  }
}

}  // namespace
