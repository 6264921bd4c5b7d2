#include <thread>

#include "support/support.h"

namespace closure_test {
namespace {

using gf::compiler::GraphCaptureError;
using In = const Tensor&;

TEST(Closure, TensorsAndVariablesAreBoundAfreshWithNoNewCapture) {
  Tensor w = floats({2});
  Variable v(floats({1}));
  const auto f = gf::compile([&](In x) {
    v += 1;
    return x * w + v;
  });
  EXPECT_TRUE(has_values(f(floats({1})), {4}));
  const Variable first = std::exchange(v, Variable(floats({10})));
  w = floats({5});
  EXPECT_TRUE(has_values(f(floats({1})), {16}));
  EXPECT_TRUE(has_values(first.value(), {2}));
  EXPECT_EQ(f.stats().captures, 1);
}

TEST(Closure, BorrowedMemoryIsReadAtEachUse) {
  std::array<float, 1> memory = {1};
  const Tensor borrowed = gf::from_blob(memory.data(), 1);
  const auto f = gf::compile([&](In x) {
    const Tensor first = x * borrowed;
    memory[0] += 1;
    return first + 100 * borrowed;
  });
  for (const double expected : {201, 302, 403}) EXPECT_TRUE(has_values(f(floats({1})), {expected}));
}

TEST(Closure, TheBodyIsEnteredOnceInEachCallUnlessItIsFrozen) {
  for (const bool frozen : {false, true}) {
    int count = 0;
    const auto f = gf::compile([&](In x) { return x * ++count; }, {.frozen = frozen});
    for (int call = 1; call <= 20; ++call)
      EXPECT_TRUE(has_values(f(floats({1})), {frozen ? 1.0 : call}));
    EXPECT_EQ(count, frozen ? 1 : 20);
    EXPECT_EQ(f.stats().captures, frozen ? 1 : 2);
  }
}

TEST(Closure, AStoredSizeKeepsTheValueOfItsCall) {
  gf::Dim count = 0;
  std::vector<gf::Dim> sizes;
  const auto share = gf::compile(
      [&](In x) {
        count = count + x.size(0);
        sizes.push_back(x.size(0));
        return gf::sum(x) / count;
      },
      {.fullgraph = true});
  for (int size = 2, total = 2; size < 30; total += ++size)
    EXPECT_NEAR(share(gf::ones({size})).item<double>(), 1.0 * size / total, 1e-6);
  for (int size = 2; const gf::Dim& stored : sizes) {
    EXPECT_FALSE(stored.is_symbolic());
    EXPECT_EQ(stored.specialize(), size++);
  }
  EXPECT_LE(share.stats().captures, 3);
}

/// Calls the function and its compiled form with a number that changes, and counts the captures.
int64_t captures_with_changing(const std::function<Tensor(In, double)>& function) {
  double number = 0;
  const auto plain = [&](In x) { return function(x, number); };
  const auto closed = gf::compile(plain, {.fullgraph = true});
  const auto passed = gf::compile(function, {.fullgraph = true});
  const Tensor x = sample({3, 3}, gf::float64, 0.1, 1);
  for (int call = 0; call < 12; ++call) {
    number = 0.11 + 0.03 * (call % 10);
    EXPECT_TRUE(close(closed(x), plain(x), 1e-12));
    EXPECT_TRUE(close(passed(x, number), plain(x), 1e-12));
  }
  return std::max(closed.stats().captures, passed.stats().captures);
}

TEST(Closure, ANumberThatChangesNeedsTwoCapturesWhereverItIsUsed) {
  const auto region = gf::compiler::nested_compile_region([](In x, double c) { return x * x * c; });
  const auto inner = gf::compile([](In x, double c) { return gf::sin(x * c); });
  const std::vector<std::function<Tensor(In, double)>> uses = {
      [](In x, double c) { return x - c * x + (1 - c); },
      [](In x, double c) { return gf::layer_norm(x, 3, {.eps = c}) + gf::pow(x, c); },
      [](In x, double c) { return x + gf::full({3, 3}, c, {gf::float64}); },
      [](In x, double c) {
        const auto step = [&](In h, In row) { return std::pair(gf::tanh(h * c + row), h); };
        return gf::scan(step, x[0], x).second;
      },
      [](In x, double c) {
        return gf::cond(gf::sum(x) > 0, [&] { return x * x * c; }, [&] { return x / c; });
      },
      [](In x, double c) {
        return gf::while_loop([&](In y) { return gf::sum(y) < 9; },
                              [&](In y) { return y * (1 + c); }, x, {.max_steps = 9});
      },
      [](In x, double c) { return gf::vmap([&](In row) { return gf::exp(row * c); })(x); },
      [](In x, double c) { return gf::checkpoint([&](In y) { return gf::exp(y * c); })(x); },
      [](In x, double c) {
        return gf::hessian([&](In y) { return gf::sum(gf::exp(y * c)); })(x[0]);
      },
      [](In x, double c) { return gf::jvp([&](In y) { return gf::exp(y * c); }, x, x).second; },
      [](In x, double c) {
        const auto rule = [&](In y, In dy) { return std::pair(y, dy * c); };
        return gf::custom_jvp([](In y) { return y; }, rule)(x);
      },
      [&](In x, double c) { return region(region(x, 2.0), c); },
      [&](In x, double c) { return inner(x, c); }};
  for (size_t i = 0; i < uses.size(); ++i) {
    SCOPED_TRACE(i);
    const auto gradient = [&](In x, double c) {
      return gf::grad([&](In y) { return gf::sum(gf::square(uses[i](y, c))); })(x);
    };
    EXPECT_LE(captures_with_changing(uses[i]), 2);
    EXPECT_LE(captures_with_changing(gradient), 2);
  }
}

TEST(Closure, AFlagChoosesBetweenCapturesThatAreKept) {
  bool doubles = false, in_loop = false;
  const auto plain = [&](In x) {
    const auto step = [&](In h, In row) { return std::pair(in_loop ? h * row : h + row, h); };
    const Tensor y = gf::scan(step, x[0], x).first;
    return gf::sum(doubles ? y * 2 + x : y * 3 - x);
  };
  const auto f = gf::compile(gf::value_and_grad(plain), {.fullgraph = true});
  const Tensor x = sample({3, 2});
  for (int call = 0; call < 24; ++call) {
    doubles = call % 2 == 1;
    in_loop = call % 3 == 1;
    EXPECT_TRUE(close(f(x).second, gf::grad(plain)(x), 1e-5));
  }
  EXPECT_EQ(f.stats().captures, 4);
}

TEST(Closure, AChangeAtAnotherSizeSeesThatSize) {
  int cut = 0;
  bool reads = false;
  const auto plain = [&](In x) {
    const Tensor y = gf::reshape(gf::concat({x, x}), -1);
    const Tensor z = gf::scan([](In h, In each) { return std::pair(h + each, h); }, y[0], y).second;
    if (reads) return z * gf::sum(z).item<double>();
    return cut > 0 && z.size(0) > cut ? gf::narrow(z, 0, 0, cut) : z * 2;
  };
  const auto f = gf::compile(plain, {.dynamic = true});
  warnings_of([&] {
    for (const auto& [rows, new_cut, new_reads] :
         std::vector<std::tuple<int, int, bool>>{{2, 0, false},
                                                 {5, 0, false},
                                                 {9, 12, false},
                                                 {2, 12, false},
                                                 {7, 0, true},
                                                 {3, 0, false}}) {
      std::tie(cut, reads) = std::pair(new_cut, new_reads);
      const Tensor x = sample({rows, 2});
      EXPECT_TRUE(close(f(x), plain(x), 1e-5));
    }
  });
  EXPECT_EQ(f.stats().fallbacks, 1);
}

TEST(Closure, ValuesThatAnOperationReadsAreReadAgain) {
  Tensor mask = gf::tensor({true, false});
  const auto f = gf::compile([&](In x) { return gf::where(mask, x, 0).index({mask}); });
  warnings_of([&] {
    EXPECT_TRUE(has_values(f(floats({1, 2})), {1}));
    mask = gf::tensor({false, true});
    EXPECT_TRUE(has_values(f(floats({1, 2})), {2}));
  });
}

TEST(Closure, WhatATapeWatchesMayChange) {
  bool watches = true;
  const auto f = gf::compile([&](In x) {
    gf::GradientTape tape;
    tape.watch(x);
    const Tensor y = x * x;
    if (!watches) tape.stop_watching(x);
    return tape.gradient(y * x, x);
  });
  for (const double expected : {12, 8, 12, 8}) {
    EXPECT_TRUE(has_values(f(floats({2})), {expected}));
    watches = !watches;
  }
}

TEST(Closure, AReplacedLayerAndItsOptimizerTrain) {
  const auto train = [](bool compiles) {
    gf::manual_seed(1);
    gf::nn::Linear layer(2, 2);
    gf::optim::Adam adam(gf::parameters(layer));
    const auto step = gf::compile(
        [&](In x) {
          gf::GradientTape tape;
          adam.step(tape.gradient(gf::sum(gf::square(layer(x))), adam.parameters()));
        },
        {.disable = !compiles});
    for (int call = 0; call < 6; ++call) {
      if (call == 3) {
        layer = gf::nn::Linear(2, 2);
        adam = gf::optim::Adam(gf::parameters(layer), {.lr = 0.1, .betas = {0.5, 0.9}});
      }
      step(floats({1, 2}));
    }
    return layer.weight.value();
  };
  EXPECT_TRUE(close(train(true), train(false), 1e-6));
}

TEST(Closure, AStoredTensorGetsItsValueAndItsGradient) {
  Tensor total = floats({0});
  const auto inner = gf::compile([&](In x) { total = total + x * x; }, {.fullgraph = true});
  const auto outer = gf::compile([&](In x) { inner(x), inner(x); }, {.fullgraph = true});
  const Tensor x = floats({3});
  gf::GradientTape tape;
  tape.watch(x);
  for (int call = 0; call < 3; ++call) inner(x), outer(x);
  EXPECT_TRUE(has_values(total, {81}));
  EXPECT_TRUE(has_values(tape.gradient(total, x), {54}));
}

TEST(Closure, AStoredTensorOutlivesACallThatRaises) {
  Tensor total = floats({0});
  const auto f = gf::compile([&](In x, In index, bool raises) {
    total = total + x;
    if (raises) throw std::runtime_error("stop");
    return gf::index_select(x, 0, index);
  });
  EXPECT_THROW(f(floats({1}), gf::tensor<int64_t>({0}), true), std::runtime_error);
  EXPECT_THROW(f(floats({1}), gf::tensor<int64_t>({7}), false), gf::IndexError);
  EXPECT_TRUE(has_values(total, {2}));
}

TEST(Closure, AGrowingTensorIsRightPastTheLimit) {
  Tensor cache = gf::zeros(0);
  const auto f = gf::compile([&](In x) { return gf::sum(cache = gf::concat({cache, x})); },
                             {.recompile_limit = 2});
  const std::string warnings = warnings_of([&] {
    for (int call = 1; call < 9; ++call) EXPECT_TRUE(has_values(f(gf::ones(4)), {4.0 * call}));
  });
  EXPECT_THAT(warnings, HasSubstr("a tensor that it closes over in concat"));
}

TEST(Closure, OneCallThatReadsAValueLeavesTheOthersCompiled) {
  int step = 0;
  const auto f = gf::compile([&](In x) {
    const Tensor y = x * 2;
    return step++ % 10 == 0 ? y * y.item<double>() : y;
  });
  warnings_of([&] {
    for (int call = 0; call < 30; ++call)
      EXPECT_TRUE(has_values(f(floats({1})), {call % 10 == 0 ? 4.0 : 2.0}));
  });
  EXPECT_EQ(f.stats().fallbacks, 3);
}

TEST(Closure, ARegionFollowsWhatItClosesOverFromCallToCall) {
  const std::array layers = {gf::nn::Linear(2, 2), gf::nn::Linear(2, 2)};
  size_t which = 0;
  const auto block = gf::compiler::nested_compile_region([&](In x) { return layers[which](x); });
  const auto plain = [&](Tensor x) {
    for (which = 0; which < layers.size(); ++which) x = block(x);
    return x;
  };
  const auto f = gf::compile(plain);
  for (int call = 0; call < 2; ++call)
    EXPECT_TRUE(close(f(floats({1, 2})), plain(floats({1, 2})), 1e-6));
  EXPECT_EQ(f.stats().captures, 1);
}

TEST(Closure, FunctionsThatABodyMakesInEachCallNeedNoNewCapture) {
  const auto f = gf::compile(
      gf::grad([](In x) {
        const auto region = gf::compiler::nested_compile_region([](In y) { return y * y; });
        return gf::sum(region(gf::compile([](In y) { return gf::sin(y); })(x)));
      }),
      {.dynamic = true, .fullgraph = true});
  for (int size = 2; size < 14; ++size)
    EXPECT_TRUE(close(f(gf::ones(size)), gf::full(size, std::sin(2.0)), 1e-6));
  EXPECT_EQ(f.stats().captures, 1);
}

TEST(Closure, AnOpaqueFunctionAndItsDerivativeAreThoseOfTheirOwnCall) {
  double scale = 0;
  const auto f = gf::compile(
      [&](In x) { return gf::compiler::allow_in_graph([k = scale](In y) { return y * k; })(x); },
      {.fullgraph = true});
  const Tensor x = floats({1});
  gf::GradientTape tape;
  tape.watch(x);
  Tensors results;
  for (const double next : {2, 3, 4}) {
    scale = next;
    results.push_back(f(x));
  }
  for (size_t i = 0; i < results.size(); ++i) {
    EXPECT_TRUE(has_values(results[i], {2.0 + double(i)}));
    EXPECT_TRUE(has_values(tape.gradient(results[i], x), {2.0 + double(i)}));
  }
  EXPECT_EQ(f.stats().captures, 1);
}

TEST(Closure, AnOpaqueLambdaOverTheBodysLocalsRunsInPlaceOrIsRefused) {
  const auto body = [](In x, double k) {
    const std::vector<double> scales = {k * 2};
    return gf::compiler::allow_in_graph([&](In y) { return y * scales[0]; })(x) + 1;
  };
  const auto f = gf::compile(body);
  const std::string warnings = warnings_of([&] {
    for (const double k : {1.5, 1.5, 2.0}) EXPECT_TRUE(has_values(f(floats({1}), k), {2 * k + 1}));
  });
  EXPECT_THAT(warnings, HasSubstr("refers to a local variable"));
  EXPECT_RAISES(GraphCaptureError, gf::compile(body, {.fullgraph = true})(floats({1}), 1.0),
                "Capture that by value");
  const auto step = [](In h, In row) {
    const double scale = std::sqrt(2.0);
    gf::compiler::disable([&](In) { EXPECT_GT(scale, 1); })(row);
    return std::pair(h, h);
  };
  EXPECT_RAISES(GraphCaptureError, gf::scan(step, floats({1}), floats({1})), "local variable");
}

TEST(Closure, ThreadsCheckOneCaptureWithTheirOwnValues) {
  static thread_local double own = 0;
  const auto f = gf::compile(gf::grad([](In x) { return gf::sum(x * x * own); }));
  std::vector<std::jthread> threads;
  threads.reserve(4);
  for (int thread = 0; thread < 4; ++thread) {
    threads.emplace_back([&f, thread] {
      for (int call = 0; call < 50; ++call) {
        own = thread * 100 + call;
        EXPECT_TRUE(has_values(f(floats({1})), {2 * own}));
      }
    });
  }
}

TEST(Closure, ExplainGivesTheChecksTimeAndWhatChanged) {
  double rate = 0.5;
  const auto f = gf::compile([&](In x) { return x * rate; });
  f(floats({1}));
  rate = 0.25;
  const gf::compiler::Explanation explanation = f.explain(floats({1}));
  EXPECT_GT(explanation.check_seconds, 0);
  EXPECT_THAT(to_string(explanation), HasSubstr("s a call: the body is entered"));
  ASSERT_EQ(explanation.recompiles.size(), 1);
  EXPECT_THAT(explanation.recompiles[0],
              testing::MatchesRegex("a number in mul.* is 0.25, and was 0.5"));
}

TEST(Closure, RandomProgramsThatShareOneFunctionAgreeWithThePlainOnes) {
  unsigned seed = 0;
  double scale = 1;
  const auto plain = [&](const Tensors& in) {
    return random_program(seed)({in[0] * scale, in[1]});
  };
  for (const bool dynamic : {false, true}) {
    const auto f =
        gf::compile(plain, {.dynamic = dynamic, .fullgraph = true, .recompile_limit = 99});
    for (unsigned call = 0; call < 36; ++call) {
      seed = call * 7 % 12;
      scale = 1 + std::floor(call / 12.0);
      const int rows = dynamic ? 3 + static_cast<int>(call % 5) : 3;
      const Tensors inputs = {sample({rows, 4}, gf::float64), sample(4, gf::float64)};
      const Tensors found = f(inputs), expected = plain(inputs);
      for (size_t i = 0; i < found.size(); ++i) EXPECT_TRUE(close(found[i], expected[i], 1e-9));
    }
  }
}

}  // namespace
}  // namespace closure_test
