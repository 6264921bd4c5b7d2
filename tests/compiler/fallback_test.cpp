#include <thread>

#include "support/support.h"

namespace {

using gf::compiler::GraphCaptureError;

TEST(Fallback, TheSameCallGoesOnEagerlyWithOneWarning) {
  const Variable count(0);
  int runs = 0;
  const auto f = gf::compile([&](const Tensor& x) {
    ++runs;
    count += 1;
    const Tensor doubled = x * 2;
    const bool positive = gf::sum(doubled).item<float>() > 0;
    count += 10;
    return positive ? doubled : -doubled;
  });
  EXPECT_THAT(warnings_of([&] { EXPECT_TRUE(has_values(f(floats({1, 2})), {2, 4})); }),
              testing::ContainsRegex("runs eagerly.*fallback_test.cpp:"));
  EXPECT_EQ(warnings_of([&] { EXPECT_TRUE(has_values(f(floats({-1, -2})), {2, 4})); }), "");
  EXPECT_EQ(runs, 2);
  EXPECT_EQ(count.item<int>(), 22);
  EXPECT_EQ(f.stats().fallbacks, 2);
}

TEST(Fallback, AShapeStaysWhereItWas) {
  const auto f = gf::compile([](const Tensor& x) {
    const gf::Dim* before = x.shape().data();
    EXPECT_EQ(gf::sum(x).item<int>(), 8);
    EXPECT_EQ(x.shape().data(), before);
  });
  EXPECT_THAT(warnings_of([&] { f(gf::ones({2, 1, 2, 1, 2})); }), HasSubstr("runs eagerly"));
}

TEST(Fallback, FullgraphRaisesInsteadAtAnyDepth) {
  const auto read = [](const Tensor& x) { return x > 0 ? x : -x; };
  EXPECT_RAISES(GraphCaptureError, gf::compile(read, {.fullgraph = true})(floats({1})),
                "reads the value");
  EXPECT_RAISES(GraphCaptureError, gf::compile(gf::compile(read), {.fullgraph = true})(floats({1})),
                "fullgraph");
}

TEST(Fallback, KeepsGradientsOnInnerAndOuterTapesWithSymbolicSizes) {
  const Variable w(floats({1, 2, 3}));
  const auto inner = gf::compile([&](const Tensor& x) {
    gf::GradientTape tape;
    const gf::Dim size = x.size(0);
    const Tensor y = gf::tanh(x) * 0 + x * w * w;
    const Tensor loss = gf::sum(y) + 0 * gf::amax(y).item<float>() + gf::sum(gf::zeros(size));
    return tape.gradient(loss, w) * gf::sum(y * 0 + 1);
  });
  const auto outer = gf::compile([&](const Tensor& x) { return inner(x * 2); }, {.dynamic = true});
  warnings_of([&] {
    const Tensor x = floats({1, 1, 5});
    gf::GradientTape tape;
    tape.watch(x);
    const Tensor result = outer(x);
    EXPECT_TRUE(has_values(result, {12, 24, 180}));
    EXPECT_TRUE(has_values(tape.gradient(result, w), {12, 12, 60}));
    EXPECT_TRUE(has_values(tape.gradient(result, x), {12, 24, 36}));
  });
}

TEST(Fallback, DrawsWhatThePlainProgramWould) {
  const auto body = [] { return gf::rand({}).item<float>() + gf::rand(4); };
  gf::manual_seed(3);
  const Tensor expected = body();
  gf::manual_seed(3);
  warnings_of([&] { EXPECT_TRUE(close(gf::compile(body)(), expected)); });
}

TEST(Fallback, ACallThatRaisesChangesNoVariable) {
  const Variable v(0.0);
  const auto bump = gf::compile([&] { v += 100; });
  const auto f = gf::compile([&](const Tensor& x) {
    v += 1;
    const bool bad = x.item<float>() < 0;
    bump();
    if (bad) throw std::runtime_error("negative");
  });
  warnings_of([&] {
    EXPECT_THROW(f(floats({-1})), std::runtime_error);
    f(floats({1}));
    EXPECT_THROW(f(floats({-1})), std::runtime_error);
  });
  EXPECT_TRUE(has_values(v, {101}));
}

TEST(TracerPool, PrintTheirTypeAndCannotLeaveTheirThreadOrTheirBranch) {
  Tensor leaked;
  const auto f = gf::compile([&](const Tensor& x) {
    gf::cond(gf::sum(x) > 0, [&] { leaked = x + 1; }, [] {});
    EXPECT_THAT(to_string(leaked), HasSubstr("float32[2]"));
    std::thread([&] { EXPECT_RAISES(GraphCaptureError, x * 2, "another thread"); }).join();
  });
  f(floats({1, 2}));
  EXPECT_RAISES(GraphCaptureError, leaked + 1, "has ended");
  EXPECT_RAISES(GraphCaptureError, leaked.to_vector<float>(), "has ended");
  EXPECT_RAISES(GraphCaptureError, Variable(leaked), "has ended");
  EXPECT_RAISES(GraphCaptureError, f(leaked), "has ended");
  EXPECT_RAISES(GraphCaptureError, gf::compile([&] { return leaked * 2; })(), "has ended");
}

TEST(TracerPool, ACaptureThatThrowsLeavesNoEntry) {
  bool fail = true;
  const auto f = gf::compile([&](const Tensor& x) { return fail ? gf::reshape(x, 7) : x + 1; });
  EXPECT_THROW(f(floats({1})), gf::ShapeError);
  fail = false;
  EXPECT_TRUE(has_values(f(floats({1})), {2}));
  EXPECT_EQ(f.stats().captures, 1);
}

TEST(Fallback, AConditionIsReportedAtItsComparison) {
  const auto f = gf::compile([](const Tensor& x) { return x > 0 ? x : -x; }, {.name = "f"});
  EXPECT_THAT(warnings_of([&] { f(floats({1})); }), HasSubstr("(fallback_test.cpp:"));
  EXPECT_RAISES(gf::ShapeError, f(floats({1, 2})), "a condition needs one element");
}

TEST(Fallback, ALongCallKeepsNoOldGradient) {
  const gf::nn::Linear model(100, 100);
  const auto gradient = gf::grad([](const gf::nn::Linear& m) { return gf::sum(m(gf::ones(100))); });
  const auto f = gf::compile([&] {
    std::vector<int64_t> live;
    for (int i = 0; i < 5; ++i) {
      EXPECT_EQ(gf::mean(gradient(model).weight).item<float>(), 1);
      live.push_back(gf::ExecutionContext::memory_info().live_bytes);
    }
    EXPECT_EQ(live[4], live[1]);
  });
  EXPECT_THAT(warnings_of([&] { f(); }), HasSubstr("runs eagerly"));
}

TEST(Fallback, ATapeStillCopiesBorrowedMemory) {
  float memory = 2;
  const auto f = gf::compile([&](const Tensor& x) {
    gf::GradientTape tape;
    tape.watch(x);
    const Tensor y = x * x;
    memory = y.item<float>() + 1;
    return tape.gradient(y, x);
  });
  warnings_of([&] { EXPECT_TRUE(has_values(f(gf::from_blob(&memory, {})), {4})); });
}

TEST(Fallback, LateInALongFunctionKeepsEarlyValuesAndGradients) {
  const auto f = gf::compile([](const Tensor& x) {
    gf::GradientTape inner;
    inner.watch(x);
    const Tensor early = x * x;
    Tensor y = early * x;
    for (int i = 0; i < 100; ++i) y = -y;
    const auto read = y.item<float>();
    return inner.gradient(y, x) + early + y + read;
  });
  const Tensor x = floats({2});
  gf::GradientTape outer;
  outer.watch(x);
  Tensor result;
  warnings_of([&] { result = f(x); });
  EXPECT_TRUE(has_values(result, {12 + 4 + 8 + 8}));
  EXPECT_TRUE(has_values(outer.gradient(result, x), {12 + 4 + 12}));
}

}  // namespace
