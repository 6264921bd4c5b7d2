#include "backends/cpu/run/loaded_plan.h"
#include "backends/cpu/strips/row_split.h"
#include "backends/cpu/strips/strip_loop.h"
#include "backends/reference/reference.h"
#include "codegen/lower/strip_loop.h"
#include "codegen/plan/input_layouts.h"
#include "ir/passes.h"
#include "runtime/capture/functions.h"
#include "support/support.h"

namespace {

using namespace gf::detail;
using ::Tensors;

/// A program on a processor whose caches are so small that small tensors need strips.
class WithSmallCaches {
 public:
  /// If `symbolic`, the first axis of each input that has as many rows as the first is a symbol.
  WithSmallCaches(const Program& program, const Tensors& inputs, int64_t cache,
                  bool symbolic = false) {
    target_.caches.second = cache;
    const gf::Dim rows = symbolic ? make_symbol(hint(inputs[0].size(0))) : inputs[0].size(0);
    Capture capture({.name = "strips"});
    Tensors tracers;
    for (const Tensor& input : inputs) {
      TensorType type = type_of(input);
      if (type.rank() > 0 && is(type.shape[0], hint(rows))) type.shape[0] = rows;
      tracers.push_back(capture.add_input(type));
    }
    const Captured captured =
        capture.finish(program(tracers), symbolic ? gf::Shape(rows) : gf::Shape());
    for (const Feeds::Outside& outside : captured.feeds.outside) outside_.push_back(outside.value);
    graph_ = captured.graph;
    optimized_ = optimize(graph_);
    const codegen::Layouts layouts = codegen::layouts_of(optimized_, followed_by(inputs, outside_));
    const cpu::ScheduledProgram scheduled(optimized_, {layouts.views}, {.target = &target_});
    for (const codegen::Op& op : scheduled.program.ops) {
      if (op.strips) loops.push_back(op.strips);
      if (op.call && cpu::split_rows(*op.call->callee, target_.caches)) ++split_scans;
    }
    plan_ = std::make_unique<cpu::LoadedPlan>(cpu::Plan(scheduled, layouts.symbols));
  }

  Tensors run(const Tensors& inputs) const {
    codegen::SymbolValues values = sizes(inputs);
    codegen::layout_key(followed_by(inputs, outside_), values);
    gf::detail::Tensors outputs;
    plan_->run(followed_by(inputs, outside_), values, outputs);
    return {outputs.begin(), outputs.end()};
  }

  /// It also checks that the number of threads changes no bit.
  testing::AssertionResult is_right(const Tensors& inputs, double tolerance = 1e-9) const {
    gf::detail::Tensors wanted;
    reference_backend().compile(graph_)->run(followed_by(inputs, outside_), sizes(inputs), wanted);
    const auto on_threads = [&](int count) {
      const ThreadCountScope threads(count);
      return run(inputs);
    };
    const Tensors alone = on_threads(1), together = on_threads(3);
    for (size_t i = 0; i < wanted.size(); ++i) {
      if (auto same = close(alone[i], wanted[i], tolerance); !same)
        return same << " in result " << i;
      if (auto same = close(together[i], alone[i]); !same)
        return same << " in result " << i << " on three threads";
    }
    return testing::AssertionSuccess();
  }

  std::vector<std::shared_ptr<const codegen::StripLoop>> loops;
  int split_scans = 0;

 private:
  codegen::SymbolValues sizes(const Tensors& inputs) const {
    return graph_.symbols.empty() ? codegen::SymbolValues()
                                  : codegen::SymbolValues{hint(inputs[0].size(0))};
  }

  codegen::Target target_ = codegen::host_target();
  Tensors outside_;
  Graph graph_, optimized_;
  std::unique_ptr<cpu::LoadedPlan> plan_;
};

Tensors doubles(std::initializer_list<gf::Shape> shapes) {
  Tensors all;
  for (const gf::Shape& shape : shapes) all.push_back(sample(shape, gf::float64, -0.5, 0.5));
  return all;
}

Program value_and_gradients(const std::function<Tensor(const Tensors&)>& loss) {
  return [=](const Tensors& inputs) {
    auto [value, gradients] = gf::value_and_grad(loss)(inputs);
    gradients.push_back(value);
    return gradients;
  };
}

Tensor two_layers(const Tensors& in) {
  const Tensor hidden = gf::tanh(gf::matmul(in[0], in[1]) + in[2]);
  return gf::sum(gf::softmax(gf::matmul(hidden, in[3]), 1) * hidden);
}

TEST(Strips, ALargeCacheDoesNotKeepThemFromLayersThatThreadsShare) {
  const Tensors inputs = doubles({{2048, 32}, {32, 32}, {32}, {32, 32}});
  const WithSmallCaches program(value_and_gradients(two_layers), inputs, 2 << 20);
  EXPECT_FALSE(program.loops.empty());
  EXPECT_TRUE(program.is_right(inputs));
}

TEST(Strips, RandomProgramsMatchTheReference) {
  constexpr std::array rows = {64, 128, 67, 131, 96};
  const auto first = static_cast<unsigned>(testing::GTEST_FLAG(random_seed)) * 1000;
  int with_strips = 0;
  for (unsigned seed = first; seed < first + 300 && with_strips < 20; ++seed) {
    const int count = rows[seed % 5];
    const int width = 3 + static_cast<int>(seed * 7 % 17);
    Tensors inputs = doubles({{count, width},
                              width,
                              seed % 2 == 0 ? gf::Shape{2, count, width} : gf::Shape{count, 1, 1}});
    if (seed % 4 == 3) inputs[0] = other_layouts(inputs[0])[seed % 3];
    const WithSmallCaches plan(random_program(seed, 8), inputs, 2048 << seed % 3);
    if (plan.loops.empty()) continue;
    ++with_strips;
    EXPECT_TRUE(plan.is_right(inputs)) << "seed " << seed;
  }
  EXPECT_EQ(with_strips, 20);
}

TEST(Strips, TakeAForwardAndABackwardPassWithTheSumsForTheWeights) {
  for (const int rows : {512, 509}) {
    const Tensors inputs = doubles({{rows, 5}, {5, 12}, 12, {12, 12}});
    const WithSmallCaches plan(value_and_gradients(two_layers), inputs, 32 << 10);
    ASSERT_EQ(plan.loops.size(), 1U);
    EXPECT_EQ(plan.loops[0]->split.is_even(), rows == 512);
    // Only the results leave it, and all but the gradient of the batch are sums.
    EXPECT_EQ(plan.loops[0]->outputs.size(), 5U);
    EXPECT_EQ(std::ranges::count(plan.loops[0]->outputs, true, &codegen::StripLoop::Output::is_sum),
              4);
    EXPECT_TRUE(plan.is_right(inputs));
  }
}

TEST(Strips, ServeEverySizeOfASymbolicAxis) {
  const auto inputs = [](int rows) { return doubles({{rows, 5}, {5, 12}, 12, {12, 12}}); };
  const WithSmallCaches plan(value_and_gradients(two_layers), inputs(512), 32 << 10,
                             /*symbolic=*/true);
  ASSERT_FALSE(plan.loops.empty());
  for (const int rows : {0, 2, 31, 64, 65, 512, 1500})
    EXPECT_TRUE(plan.is_right(inputs(rows))) << rows;
}

TEST(Strips, TakeImagesThroughConvolutionsAndPooling) {
  const auto loss = [](const Tensors& in) {
    const Tensor pooled = gf::max_pool2d(gf::relu(gf::conv2d(in[0], in[1], {.padding = 1})), 2);
    const Tensor strided = gf::conv2d(pooled, in[2], {.stride = 2, .padding = 1});
    return gf::sum(gf::sin(gf::avg_pool2d(strided, 2, {.stride = 1})));
  };
  const Tensors inputs = doubles({{17, 2, 10, 12}, {9, 2, 3, 3}, {4, 9, 3, 3}});
  const WithSmallCaches plan(value_and_gradients(loss), inputs, 64 << 10);
  EXPECT_FALSE(plan.loops.empty());
  EXPECT_TRUE(plan.is_right(inputs));
}

TEST(Strips, ReportTheFirstBadIndexAndRunAgainAfterIt) {
  const Program program = [](const Tensors& in) {
    return Tensors{gf::sum(gf::cumsum(gf::exp(gf::embedding(in[0], in[1])), 1), 0)};
  };
  Tensors inputs = {sample(256, gf::int64, 0, 7), sample({7, 16}, gf::float64)};
  const WithSmallCaches plan(program, inputs, 16 << 10);
  ASSERT_FALSE(plan.loops.empty());
  const Tensor bad =
      gf::index_put(inputs[0], {gf::tensor<int64_t>({100, 250})}, gf::tensor<int64_t>({70, 80}));
  const ThreadCountScope threads(3);
  EXPECT_RAISES(gf::IndexError, plan.run({bad, inputs[1]}), "70");
  EXPECT_TRUE(plan.is_right(inputs));
}

/// The inputs are the first state, the steps, the weight, the bias, and a gain for each row.
Tensor recurrent_loss(const Tensors& in, const std::function<Tensor(const Tensor&)>& mix) {
  const auto cell = [&](const std::tuple<Tensor, Tensor>& carry, const Tensor& x) {
    const auto& [state, time] = carry;
    const Tensor next =
        mix(gf::tanh(gf::matmul(gf::concat({x, state}, 1), in[2]) + in[3]) * in[4] + gf::sin(time));
    return std::tuple(std::tuple(next, time + 1), next * x);
  };
  const auto [last, all] =
      gf::scan(cell, std::tuple(in[0], gf::zeros({}, {.dtype = gf::float64})), in[1]);
  return gf::sum(std::get<0>(last)) * std::get<1>(last) + gf::sum(gf::sin(all));
}

Tensors recurrent_inputs() { return doubles({{32, 40}, {6, 32, 40}, {80, 40}, 40, {32, 1}}); }

TEST(SplitScans, RunRowsApartAndAddUpTheirTotals) {
  const auto loss = [](const Tensors& in) {
    return recurrent_loss(in, [](const Tensor& x) { return x; });
  };
  const WithSmallCaches plan(value_and_gradients(loss), recurrent_inputs(), 512 << 10);
  EXPECT_EQ(plan.split_scans, 2);
  EXPECT_TRUE(plan.is_right(recurrent_inputs()));
}

TEST(SplitScans, AlsoWhereTheTotalsAreWiderThanTheirTerms) {
  const auto loss = [](const Tensors& in) {
    return recurrent_loss(in, [](const Tensor& x) { return x.to(gf::float32); });
  };
  Tensors inputs = recurrent_inputs();
  for (Tensor& input : inputs) input = input.to(gf::float32);
  EXPECT_EQ(WithSmallCaches(value_and_gradients(loss), inputs, 512 << 10).split_scans, 2);
}

TEST(SplitScans, LeaveRowsThatMixTogether) {
  const std::vector<std::function<Tensor(const Tensor&)>> mixes = {
      [](const Tensor& x) { return x - gf::mean(x, 0); },
      [](const Tensor& x) { return gf::flip(x, 0); },
      [](const Tensor& x) { return gf::reshape(gf::transpose(x, 0, 1), x.shape()); },
      [](const Tensor& x) { return x * gf::unsqueeze(gf::arange(32), 1); }};
  for (const auto& mix : mixes) {
    const auto loss = [&](const Tensors& in) { return recurrent_loss(in, mix); };
    const WithSmallCaches plan(value_and_gradients(loss), recurrent_inputs(), 512 << 10);
    EXPECT_EQ(plan.split_scans, 0);
    EXPECT_TRUE(plan.is_right(recurrent_inputs()));
  }
}

}  // namespace
