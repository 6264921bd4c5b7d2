#include <thread>

#include "support/support.h"

namespace {

using gf::compiler::GraphCaptureError;

TEST(Compile, AFrozenBodyRunsOnceAndCopiesShareTheCache) {
  int runs = 0;
  const auto f = gf::compile(
      [&](const Tensor& x) {
        ++runs;
        return 3 * x;
      },
      {.frozen = true});
  const gf::Function<Tensor(const Tensor&)> named = f;
  const Tensors kept = {f(floats({1})), named(floats({2})), f(floats({3}))};
  for (size_t i = 0; i < kept.size(); ++i) EXPECT_TRUE(has_values(kept[i], {3.0 * double(i + 1)}));
  EXPECT_EQ(runs, 1);
  EXPECT_EQ(named.stats().calls, 3);
  EXPECT_EQ(named.stats().captures, 1);
}

TEST(Compile, TakesAndReturnsTrees) {
  const auto f = gf::compile([](const std::map<std::string, Tensor>& in, const std::string& key) {
    return std::tuple(in.at(key), std::optional<Tensor>(), key + "!", in.at(key));
  });
  const std::map<std::string, Tensor> in = {{"a", floats({1})}, {"b", floats({2})}};
  f(in, "a");
  f(in, "b");
  const auto [value, nothing, text, again] = f(in, "b");
  EXPECT_TRUE(has_values(value + again, {4}));
  EXPECT_FALSE(nothing);
  EXPECT_EQ(text, "b!");
  EXPECT_EQ(f.stats().captures, 1);
}

TEST(Compile, GuardsNumbersDtypesAndLayouts) {
  const auto f =
      gf::compile([](const Tensor& x, double c) { return gf::minimum(x.to(gf::float32), c) * c; });
  const Tensor x = floats({1, 3, 5});
  EXPECT_TRUE(has_values(f(x, 2.0), {2, 4, 4}));
  EXPECT_TRUE(has_values(f(x, 4.0), {4, 12, 16}));
  for (const Tensor& view : other_layouts(x)) EXPECT_TRUE(has_values(f(view, 4.0), {4, 12, 16}));
  EXPECT_EQ(f.stats().captures, 2);
  EXPECT_TRUE(has_values(f(gf::tensor<uint8_t>({200, 1}), 4.0), {16, 4}));
  EXPECT_TRUE(has_values(f(gf::tensor<int8_t>({-56, 1}), 4.0), {-224, 4}));
}

TEST(Compile, AFrozenFunctionFixesWhatItClosedOver) {
  std::array<float, 1> memory = {1};
  Tensor closed = gf::from_blob(memory.data(), 1);
  const auto f = gf::compile([&](const Tensor& x) { return x + closed; }, {.frozen = true});
  f(floats({0}));
  memory[0] = 2;
  closed = floats({3});
  EXPECT_TRUE(has_values(f(floats({10})), {11}));
}

TEST(Compile, ASizeThatChangesBecomesSymbolic) {
  for (const auto& [dynamic, captures] :
       {std::pair<std::optional<bool>, int>({}, 2), {true, 1}, {false, 4}}) {
    const auto f = gf::compile([](const Tensor& x) { return gf::sum(x, 0) * x.size(0); },
                               {.dynamic = dynamic});
    for (const int rows : {2, 3, 40, 5000}) {
      EXPECT_TRUE(close(f(gf::ones({rows, 3})), gf::full(3, 1.0 * rows * rows)));
    }
    EXPECT_EQ(f.stats().captures, captures);
  }
}

TEST(Compile, SizesZeroAndOneSpecialise) {
  const auto f = gf::compile([](const Tensor& x) { return gf::mean(x, 0); }, {.dynamic = true});
  EXPECT_TRUE(has_values(f(floats({1, 2}, {1, 2})), {1, 2}));
  EXPECT_TRUE(has_values(f(floats({1, 2, 3, 4, 5, 9}, {3, 2})), {3, 5}));
  EXPECT_TRUE(has_values(f(gf::ones({0, 2})), {not_a_number, not_a_number}));
}

TEST(Compile, ComparingASymbolicSizeIsGuardedThroughNestedCalls) {
  const auto inner =
      gf::compile([](const Tensor& a, const Tensor& b) { return a.size(0) > 4 ? a + b : a - b; });
  const auto f = gf::compile([&](const Tensor& a, const Tensor& b) { return gf::sum(inner(a, b)); },
                             {.dynamic = true});
  for (const int size : {3, 4, 5, 60}) {
    EXPECT_TRUE(has_values(f(gf::ones(size), gf::ones(size)), {size > 4 ? 2.0 * size : 0}));
  }
  EXPECT_EQ(f.stats().captures, 2);
  EXPECT_RAISES(gf::ShapeError, f(gf::ones(6), gf::ones(7)), "must broadcast");
}

TEST(Compile, AnInnerFunctionMayCloseOverAnOuterSize) {
  const auto f = gf::compile(
      [](const Tensor& x) {
        return gf::compile([&] { return gf::sum(x) + gf::ones(x.size(0) + 1); })();
      },
      {.dynamic = true});
  for (const int size : {2, 9})
    EXPECT_TRUE(close(f(gf::ones(size)), gf::full(size + 1, size + 1.0)));
  EXPECT_EQ(f.stats().captures, 1);
}

TEST(Compile, PastTheLimitItWarnsOnceAndRunsEagerly) {
  const auto body = [](const Tensor& x, int n) {
    return gf::sum(gf::expand(x, n), 0, {.keepdim = true});
  };
  const auto f = gf::compile(body, {.recompile_limit = 2, .name = "scale"});
  const std::string warnings = warnings_of([&] {
    for (int n = 1; n <= 4; ++n) EXPECT_TRUE(has_values(f(floats({1}), n), {double(n)}));
  });
  EXPECT_EQ(warnings,
            "gradfuse: warning: scale has reached its recompile_limit of 2, and now "
            "argument 1 is 3, and was 2. New signatures run eagerly\n");
  EXPECT_EQ(f.stats().fallbacks, 2);

  const auto strict = gf::compile(body, {.fullgraph = true, .recompile_limit = 1});
  strict(floats({1}), 1);
  EXPECT_RAISES(GraphCaptureError, strict(gf::arange(1), 1),
                "argument 0 is int64[1], and was float32[1]");
}

TEST(Compile, RefusesBadOptionsAndLostChanges) {
  EXPECT_RAISES(gf::compiler::InvalidBackend, gf::compile([] {}, {.backend = "gpu"}), "\"gpu\"");
  EXPECT_RAISES(gf::Error, gf::compile([] {}, {.recompile_limit = 0}), "at least 1");
  EXPECT_RAISES(GraphCaptureError, gf::compile([](Tensor& x) { x += 1; })(floats({1})),
                "by reference");
}

TEST(Compile, ThreadsMakeTheFirstCallTogether) {
  const auto f = gf::compile(gf::grad([](const Tensor& x) { return gf::sum(x * x); }));
  std::vector<std::jthread> threads;
  threads.reserve(4);
  for (const int size : {3, 5, 8, 13}) {
    threads.emplace_back(
        [&f, size] { EXPECT_TRUE(close(f(gf::ones(size)), gf::full(size, 2.0))); });
  }
}

TEST(Compile, ATapeInsideSeesWhichArgumentsAreOneTensor) {
  const Tensor x = floats({3});
  const Tensor y = floats({3});
  const auto inner = gf::compile([&](const Tensor& a, const Tensor& b) {
    gf::GradientTape tape;
    tape.watch(a);
    return tape.gradient(a * b * b * x, a);
  });
  const auto outer = gf::compile([&](const Tensor& a, const Tensor& b) { return inner(a, b); });
  for (const auto& f : {gf::Function<Tensor(Tensor, Tensor)>(inner), {outer}}) {
    EXPECT_TRUE(has_values(f(y, floats({3})), {27}));
    EXPECT_TRUE(has_values(f(y, y), {81}));
    EXPECT_TRUE(has_values(f(x, y), {54}));
    EXPECT_TRUE(has_values(f(x, x), {108}));
  }
}

TEST(Compile, OtherwiseATensorPassedTwiceNeedsNoCaptureOfItsOwn) {
  const auto f = gf::compile(
      [](const Tensor& a, const Tensor& b) { return gf::compile([&] { return a - b; })(); });
  const Tensor x = floats({3});
  EXPECT_TRUE(has_values(f(x, x), {0}));
  EXPECT_TRUE(has_values(f(x, floats({1})), {2}));
  EXPECT_EQ(f.stats().captures, 1);
}

TEST(Compile, WhatIsOnlyPassedOnStaysTheSameTensor) {
  const Tensor x = floats({3});
  const Tensor closed = floats({5});
  gf::GradientTape tape;
  tape.watch({x, closed});
  const auto [a, c] = gf::compile([&](const Tensor& in) { return std::pair(in, closed); })(x);
  const Tensors gradients = tape.gradient(a * x + c * closed, {a, c});
  EXPECT_TRUE(has_values(gradients[0], {6}));
  EXPECT_TRUE(has_values(gradients[1], {10}));
}

TEST(Compile, NamesAnUndefinedTensor) {
  const auto f = gf::compile([](const Tensors&) { return Tensor(); }, {.name = "f"});
  EXPECT_RAISES(gf::Error, f(Tensors{floats({1}), {}}), "argument 0.1 of f must have a value");
  EXPECT_RAISES(gf::Error, f(Tensors()), "leaf 0 of the result of f must have a value");
}

TEST(Compile, NeverReusesAnOldScalar) {
  const auto plain = [](const Tensor& x, double c) { return gf::clamp(x, {.max = c}) * c; };
  const Tensor x = floats({1, 3, 5});
  for (const auto& f : {gf::compile(plain, {.disable = true}), gf::compile(plain)}) {
    EXPECT_TRUE(has_values(f(x, 2.0), {2, 4, 4}));
    EXPECT_TRUE(has_values(f(x, 4.0), {4, 12, 16}));
    EXPECT_TRUE(has_values(f(x, 0.5), {0.25, 0.25, 0.25}));
  }
}

TEST(Compile, NeverTakesAViewForContiguousOrOneDtypeForAnother) {
  for (const bool eager : {true, false}) {
    const auto f = gf::compile([](const Tensor& x) { return x * x + 1; }, {.disable = eager});
    const Tensor b = gf::reshape(gf::arange(6.0), {2, 3});
    EXPECT_TRUE(has_values(f(b), {1, 2, 5, 10, 17, 26}));
    EXPECT_TRUE(has_values(f(gf::flip(b, 1)), {5, 2, 1, 26, 17, 10}));
    const auto g = gf::compile([](const Tensor& x) { return x.to(gf::float32) * 0.5 + 1; },
                               {.disable = eager});
    EXPECT_TRUE(has_values(g(gf::tensor<uint8_t>({200, 7})), {101, 4.5}));
    EXPECT_TRUE(has_values(g(gf::tensor<int8_t>({-56, 7})), {-27, 4.5}));
  }
}

TEST(Compile, CallsShareNoOutputBuffer) {
  const auto f = gf::compile([](const Tensor& x) { return 3 * x; });
  const Tensors kept = {f(floats({1})), f(floats({2})), f(floats({3}))};
  EXPECT_TRUE(has_values(gf::concat(kept), {3, 6, 9}));
}

}  // namespace
