#include <thread>

#include "support/support.h"

namespace {

using namespace gf::compiler;
using In = const Tensor&;
using Nothing = std::tuple<>;

Tensor like(In x) { return gf::zeros_like(x); }

TEST(AllowInGraph, RunsOnceACallOnRealTensorsAndHasDerivatives) {
  int runs = 0;
  const auto cube = allow_in_graph([&](In x) {
    runs += x.item<float>() > 0 && !is_compiling() ? 1 : 100;
    return x * x * x;
  });
  const auto f = gf::compile([&](In x) { return cube(2 * x) + 1; }, {.fullgraph = true});
  EXPECT_TRUE(has_values(f(gf::ones({})), {9}));
  EXPECT_TRUE(has_values(f(gf::full({}, 2.0)), {65}));
  EXPECT_EQ(runs, 2);
  EXPECT_TRUE(has_values(gf::grad(gf::grad(f))(gf::ones({})), {48}));
  EXPECT_TRUE(has_values(gf::jvp(f, gf::ones({}), gf::ones({})).second, {24}));
}

TEST(AllowInGraph, WithOutShapesWorksInALoopOfSymbolicSizes) {
  const auto square = allow_in_graph([](In x) { return x * x; }, like);
  const auto loss = [&](In x) {
    const auto step = [&](In c, Nothing) { return std::pair(square(c), Nothing()); };
    return gf::sum(gf::scan(step, x, Nothing(), {.length = 2}).first);
  };
  const auto gradient = gf::compile(gf::grad(loss), {.dynamic = true, .fullgraph = true});
  EXPECT_TRUE(has_values(gradient(floats({1, 2})), {4, 32}));
  EXPECT_TRUE(has_values(gradient(floats({1, 2, 3})), {4, 32, 108}));
  EXPECT_EQ(gradient.stats().captures, 1);
}

TEST(AllowInGraph, ChecksItsArgumentsAndEachResult) {
  const Tensor x = floats({1, 2});
  const auto scale = allow_in_graph([](In y, int k) { return y * k; });
  EXPECT_RAISES(gf::DTypeError, gf::compile(scale)(x, 2), "Mark it with nonstrict_trace");
  const auto first =
      gf::compile(allow_in_graph([](In y) { return gf::ones(y[0].item<int64_t>()); }));
  first(x);
  EXPECT_RAISES(gf::ShapeError, first(2 * x), "must be float32[1], but got float32[2]");
  EXPECT_RAISES(GraphCaptureError, gf::vmap(allow_in_graph(like))(x), "vmap cannot map");
}

TEST(NonstrictTrace, TakesTreesAndRefusesAGradientForItsClosure) {
  const gf::nn::Linear layer(2, 1);
  const auto apply =
      nonstrict_trace([](const gf::nn::Linear& model, In x, const std::string& word) {
        return std::pair(gf::sum(model(x)), word.size());
      });
  const auto loss = [&](const gf::nn::Linear& model) {
    const auto [y, count] = apply(model, floats({1, 2}), "abc");
    return y * count;
  };
  EXPECT_TRUE(has_values(gf::compile(gf::grad(loss))(layer).weight.value(), {3, 6}));

  const auto closed = nonstrict_trace([&](In x) { return gf::sum(layer(x)); });
  const auto hidden = gf::grad([&](const gf::nn::Linear&) { return closed(floats({1, 2})); });
  EXPECT_RAISES(gf::AutodiffError, gf::compile(hidden)(layer), "what it closes over");
}

TEST(Disable, RunsOnceACallInOrderAlsoInALoop) {
  std::vector<float> seen;
  const auto log = disable([&](In x) { seen.push_back(x.item<float>()); });
  const auto twice = disable([&](In x) {
    log(x);
    return 2 * x;
  });
  const auto f = gf::compile([&](In xs) {
    log(xs[0]);
    const auto step = [&](In c, In x) {
      log(-x);
      return std::pair(c * x, Nothing());
    };
    const Tensor product = gf::scan(step, gf::ones({}), xs).first;
    log(twice(gf::detach(product)));
    return product;
  });
  for (int call = 0; call < 2; ++call) {
    seen.clear();
    EXPECT_TRUE(has_values(gf::grad(f)(floats({2, 3})), {3, 2}));
    EXPECT_THAT(seen, testing::ElementsAre(2, -2, -3, 6, 12));
  }
}

TEST(Disable, HasNoDerivativeAndKeepsAwayFromAssignedVariables) {
  const auto same = disable([](In x) { return x; }, {.reason = "it logs"});
  EXPECT_RAISES(gf::AutodiffError, gf::grad(gf::compile(same))(gf::ones({})),
                "(it logs) is disabled");
  const Variable v(gf::zeros({}));
  const auto touch = disable([&] { v.assign(5); });
  const auto f = gf::compile([&] {
    v.assign(v + 1);
    touch();
  });
  EXPECT_RAISES(GraphCaptureError, f(), "that the call around it assigns");
  EXPECT_TRUE(has_values(v.value(), {0}));
}

TEST(Disable, IsRecursiveUnlessToldOtherwise) {
  for (const bool recursive : {true, false}) {
    const auto inner = gf::compile([](In x) { return x + 1; });
    EXPECT_TRUE(
        has_values(gf::compile(disable(inner, {.recursive = recursive}))(floats({1})), {2}));
    EXPECT_EQ(inner.stats().captures, recursive ? 0 : 1);
  }
}

TEST(Marks, DisallowSkipAndSubstituteOnlyUnderCapture) {
  const Tensor x = floats({1, 2});
  const auto forbidden = disallow_in_graph(like);
  EXPECT_TRUE(has_values(forbidden(x), {0, 0}));
  EXPECT_RAISES(GraphCaptureError, gf::compile(forbidden)(x),
                "disallow_in_graph at marks_test.cpp");

  int checks = 0;
  const auto check = unused([&](In y) { checks += y[0].item<int>(); });
  const auto total = substitute_in_graph([](In y) { return gf::tensor(y[0].item<float>()); },
                                         [](In y) { return gf::sum(y * y); });
  const auto f = [&](In y) {
    check(y);
    return total(y);
  };
  EXPECT_TRUE(has_values(f(x), {1}));
  EXPECT_TRUE(has_values(gf::grad(gf::compile(f, {.fullgraph = true}))(x), {2, 4}));
  EXPECT_EQ(checks, 1);
}

TEST(AssumeConstantResult, LastsUntilReset) {
  int runs = 0;
  const auto scale = assume_constant_result([&](int step) { return runs += step; });
  const auto f = gf::compile([&](In x) { return x * scale(2); });
  EXPECT_TRUE(has_values(f(floats({1})), {2}));
  EXPECT_TRUE(has_values(f(floats({1, 2})), {2, 4}));
  reset();
  EXPECT_TRUE(has_values(f(floats({1})), {4}));
  EXPECT_RAISES(GraphCaptureError, gf::compile(assume_constant_result(like))(floats({1})),
                "is a tracer");
}

TEST(Reset, IsSafeWhileOtherThreadsCall) {
  const auto f = gf::compile([](In x) { return x * 2; });
  std::jthread caller([&] {
    for (int i = 0; i < 200; ++i) EXPECT_TRUE(has_values(f(floats({1})), {2}));
  });
  for (int i = 0; i < 200; ++i) reset();
}

TEST(DisableCapture, RunsCompiledFunctionsAsTheyAre) {
  const auto inner = gf::compile([](In x) { return x + is_compiling(); });
  const auto outer = gf::compile([&](In x) {
    const auto factor = [&] {
      const auto scope = disable_capture();
      EXPECT_RAISES(GraphCaptureError, x + 1, "tracer");
      return inner(floats({3})).item<float>();
    }();
    return inner(x * factor);
  });
  EXPECT_TRUE(has_values(outer(floats({2})), {7}));
}

TEST(SizeMarks, OverrideDynamic) {
  const auto total = [](In x) { return gf::sum(x); };
  const auto fixed = gf::compile(total, {.dynamic = false});
  const auto symbolic = gf::compile(total, {.dynamic = true});
  for (const int64_t size : {3, 4, 5}) {
    fixed(mark_dynamic(gf::ones(size), 0, {.min = 3, .max = 5}));
    symbolic(mark_static(gf::ones(size)));
  }
  EXPECT_EQ(fixed.stats().captures, 1);
  EXPECT_EQ(symbolic.stats().captures, 3);
  EXPECT_TRUE(has_values(fixed(gf::ones(6)), {6}));
  EXPECT_EQ(fixed.stats().captures, 2);
  EXPECT_RAISES(gf::ShapeError, mark_dynamic(gf::ones(2), 0, {.min = 3}), "must be from 3");
}

}  // namespace
