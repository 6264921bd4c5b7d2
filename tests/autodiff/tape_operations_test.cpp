#include "support/support.h"

namespace {

using testing::ElementsAre;

TEST(TapeOperations, AreThePublicOnesWithTheirArguments) {
  const Tensor x = floats({1, 2, 3, 4}, {2, 2});
  const gf::GradientTape tape;
  const int line = __LINE__ + 1;
  const Tensor y = gf::softmax(2.5 - x, 1);
  gf::layer_norm(y, 2, {.bias = floats({1, 2})});
  gf::compile([](const Tensor& a) { return gf::exp(a) + 1; }, {.name = "f"})(y);

  const std::vector<gf::OpTrace> all = tape.operations();
  ASSERT_THAT(names_of(all), ElementsAre("sub", "softmax", "layer_norm", "call"));
  EXPECT_TRUE(close(all[0].inputs[0], gf::tensor(2.5)));
  EXPECT_TRUE(close(all[0].inputs[1], x));
  EXPECT_EQ(all[0].line, line);
  EXPECT_THAT(all[0].input_refs, testing::IsEmpty());
  EXPECT_EQ(all[1].attributes, (gf::OpAttributes{{"dim", 1}}));
  EXPECT_TRUE(close(all[1].outputs.at(0), y));
  ASSERT_EQ(all[2].inputs.size(), 3);
  EXPECT_FALSE(all[2].inputs[1].defined());
  EXPECT_EQ(all[2].attributes,
            (gf::OpAttributes{{"eps", 1e-5}, {"normalized_shape", gf::Shape{2}}}));
  EXPECT_EQ(std::get<std::string>(all[3].attributes.at("function")), "f");
}

TEST(TapeOperations, AnOuterTapeSeesAnInnerOneAndItsBackwardPass) {
  const Variable w(3.0);
  gf::GradientTape outer;
  gf::GradientTape inner;
  const Tensor slope = inner.gradient(gf::exp(w), w);
  EXPECT_THAT(names_of(inner.operations()), ElementsAre("exp"));
  const std::vector<gf::OpTrace> all = outer.operations();
  EXPECT_EQ(all[0].name, "exp");
  const auto product = std::ranges::find(all, "mul", &gf::OpTrace::name);
  ASSERT_NE(product, all.end());
  EXPECT_EQ(product->gradient_of, "exp");
  EXPECT_TRUE(has_values(outer.gradient(slope, w), {std::exp(3.0)}, 1e-6));
}

TEST(TapeOperations, LeaveOutAnOptimizersStep) {
  const Variable w(floats({1, 2}));
  const gf::optim::Adam adam({w});
  gf::GradientTape tape;
  adam.step(tape.gradient(gf::sum(w), adam.parameters()));
  EXPECT_THAT(names_of(tape.operations()), ElementsAre("sum"));
}

TEST(TapeOperations, KeepWhatBorrowedMemoryHeldAtEachUse) {
  std::array data = {2.0};
  const Tensor x = gf::from_blob(data.data(), 1);
  gf::GradientTape tape;
  tape.watch(x);
  const Tensor first = x * x;
  data[0] = 5;
  const Tensor both = first + x * x;
  data[0] = 100;
  EXPECT_TRUE(has_values(tape.operations()[0].inputs[0], {2}));
  EXPECT_TRUE(has_values(tape.gradient(both, x), {4 + 10}));
}

TEST(Tape, StopsWatchingForLaterUsesOnly) {
  const Tensor x = floats({3});
  const Variable w(floats({5}));
  gf::GradientTape tape;
  tape.watch(x);
  Tensor y = x * w;
  tape.stop_watching({x, w});
  y = y + 100 * x * w;
  tape.watch(x);
  y = y + 10 * x * w;
  const std::vector<Tensor> gradients = tape.gradient(y, std::vector<gf::tree::Leaf>{x, w});
  EXPECT_TRUE(has_values(gradients[0], {5 + 50}));
  EXPECT_TRUE(has_values(gradients[1], {3}));
  EXPECT_TRUE(has_values(tape.replay(y, {{x, floats({1})}}), {555}));
}

TEST(Tape, SuppressionNests) {
  const Variable w(2.0);
  gf::GradientTape tape;
  tape.suppress_recording();
  {
    const auto pause = tape.paused();
    gf::exp(w);
  }
  const Tensor hidden = w * w;
  tape.resume_recording();
  EXPECT_RAISES(gf::AutodiffError, tape.resume_recording(), "each has been resumed");
  EXPECT_TRUE(has_values(tape.gradient(hidden * w, w), {4}));
  EXPECT_THAT(names_of(tape.operations()), ElementsAre("mul"));
}

TEST(Tape, WithoutGradientsItStillListsAndReplays) {
  const Tensor x = floats({3});
  gf::GradientTape tape({.compute_gradients = false});
  tape.watch(x);
  const Tensor y = gf::softplus(x * x);
  EXPECT_RAISES(gf::AutodiffError, tape.gradient(y, x), "compute_gradients");
  EXPECT_THAT(names_of(tape.operations()), ElementsAre("mul", "softplus"));
  EXPECT_TRUE(has_values(tape.replay(y, {{x, floats({10})}}), {100}));
}

Tensor cube_on(gf::GradientTape& tape, const Tensor& x) {
  const Tensor y = gf::tensor(std::pow(x.item<double>(), 3));
  tape.record_operation("cube", {x}, {y}, [](const Tensors& g, const Tensors&, const Tensors& in) {
    return Tensors{3 * in[0] * in[0] * g[0]};
  });
  return y;
}

TEST(Tape, DifferentiatesAnOperationThatWasComputedElsewhere) {
  const Tensor x = gf::tensor(2.0);
  gf::GradientTape tape;
  tape.watch(x);
  const Tensor y = cube_on(tape, x) * 10;
  EXPECT_THAT(names_of(tape.operations()), ElementsAre("cube", "mul"));
  const Tensor slope = tape.gradient(y, x, {.create_graph = true});
  EXPECT_TRUE(has_values(slope, {120}));
  EXPECT_TRUE(has_values(tape.gradient(slope, x), {120}));
  EXPECT_RAISES(gf::AutodiffError, tape.replay(y, {{x, x + 1}}), "cube was computed elsewhere");

  const auto f = [&](const Tensor& a) { return cube_on(tape, a); };
  EXPECT_TRUE(has_values(gf::grad(f)(x), {12}));
  EXPECT_RAISES(gf::AutodiffError, gf::jvp(f, x, x), "no forward mode");
}

TEST(Tape, ChecksWhatABackwardFunctionGives) {
  const Variable w(floats({1, 2}));
  const auto gradient_from = [&](const Tensors& given) {
    gf::GradientTape tape;
    const Tensor y = floats({0});
    tape.record_operation("odd", {w}, {y}, [&](const auto&...) { return given; });
    return tape.gradient(y, w);
  };
  EXPECT_RAISES(gf::ShapeError, gradient_from({}), "odd needs 1 gradients, but got 0");
  EXPECT_RAISES(gf::ShapeError, gradient_from({floats({1})}),
                "gradient 0 of odd must be float32[2]");
  EXPECT_RAISES(gf::DTypeError, gradient_from({gf::tensor({1.0, 2.0})}), "gradient 0 of odd");
  EXPECT_RAISES(gf::AutodiffError, gradient_from({Tensor()}), "do not depend on");
  const Tensor x = w;
  EXPECT_RAISES(gf::AutodiffError,
                gf::GradientTape().record_operation(
                    "same", {x}, {x}, [](const Tensors& g, const auto&...) { return g; }),
                "a tensor of its own");
}

TEST(Tape, RecordsTheTracesOfAnotherAndThoseMadeByHand) {
  const Variable w(sample(6));
  gf::GradientTape source;
  const Tensor y = gf::sum(
      gf::compile([](const Tensor& a) { return a * a; })(gf::dropout(gf::clamp(w * 2, -1, 1))));
  source.stop();
  gf::GradientTape other;
  other.stop();
  for (const gf::OpTrace& trace : source.operations()) other.record_trace(trace);
  EXPECT_TRUE(close(other.gradient(y, w), source.gradient(y, w), 1e-6));
  const Tensor next = sample(6);
  EXPECT_TRUE(close(other.replay(y, {{w, next}}), source.replay(y, {{w, next}}), 1e-6));

  const Tensor z = gf::sum(y * 0 + floats({1, 2}));
  other.record_trace({"mul", {y, gf::tensor(7.0F)}, {z}});
  EXPECT_TRUE(has_values(other.gradient(z, y), {7}));
  EXPECT_RAISES(gf::Error, other.record_trace({"times", {y}, {z}}), "but got \"times\"");
}

TEST(Tape, ACopyIsIndependent) {
  const Variable w(3.0);
  gf::GradientTape tape;
  const Tensor y = w * w;
  gf::GradientTape copy = tape.copy();
  gf::exp(y);
  EXPECT_EQ(tape.operations().size(), 2);
  tape.clear();
  EXPECT_THAT(tape.operations(), testing::IsEmpty());
  EXPECT_RAISES(gf::AutodiffError, tape.gradient(y, w), "recorded no target");
  EXPECT_EQ(copy.operations().size(), 1);
  EXPECT_TRUE(has_values(copy.gradient(y, w), {6}));
}

int64_t live_bytes() { return gf::ExecutionContext::memory_info().live_bytes; }

TEST(Tape, PruningAndClearingFreeWhatWasKept) {
  const Variable w(gf::contiguous(gf::ones(1000)));
  const int64_t before = live_bytes();
  gf::GradientTape tape;
  gf::exp(gf::sin(w));
  const Tensor y = gf::sum(gf::tanh(w));
  EXPECT_EQ(live_bytes() - before, 3 * 4000 + 4);
  tape.prune(y);
  EXPECT_EQ(live_bytes() - before, 4000 + 4);
  EXPECT_THAT(names_of(tape.operations()), ElementsAre("tanh", "sum"));
  EXPECT_NEAR(tape.gradient(y, w)[0].item<double>(), 1 - std::pow(std::tanh(1), 2), 1e-6);
  tape.clear();
  EXPECT_EQ(live_bytes() - before, 4);
}

TEST(Replay, PropagatesReplacementsThroughMasksCallsAndGradients) {
  const Variable w(sample({3, 3}));
  const auto inner = gf::compile([](const Tensor& a) { return gf::softmax(a, 1); });
  const auto f = [&](const Tensor& x, const Tensor& labels) {
    const Tensor slope =
        gf::grad([&](const Tensor& a) { return gf::sum(gf::square(inner(gf::gelu(a)))); })(x);
    return gf::cross_entropy(gf::matmul(gf::where(x > 0, slope, gf::detach(x)), w), labels);
  };
  const Tensor x = sample({2, 3});
  const Tensor labels = gf::tensor({int64_t{0}, int64_t{2}});
  gf::GradientTape tape;
  tape.watch({x, labels});
  const Tensor y = f(x, labels);
  tape.stop();
  EXPECT_TRUE(close(tape.replay(y), y));
  EXPECT_TRUE(close(tape.replay(y, {{x, -x}, {labels, 2 - labels}}), f(-x, 2 - labels), 1e-6));
  w.assign(w * 3);
  EXPECT_TRUE(close(tape.replay(y, {{w, w}}), f(x, labels), 1e-6));

  EXPECT_RAISES(gf::ShapeError, tape.replay(y, {{x, sample(6)}}),
                "replacement 0 must be float32[2, 3]");
  EXPECT_RAISES(gf::AutodiffError, tape.replay(y, {{x + 1, x}}), "has not watched");
  EXPECT_RAISES(gf::AutodiffError, tape.replay(y + 1), "has not recorded output 0");
}

TEST(Replay, UsesTheSameDrawsAndRepeatsNoEffect) {
  const Tensor x = gf::ones(64);
  int runs = 0;
  const auto noisy =
      gf::compile(gf::compiler::disable([&](const Tensor& a) { return a + ++runs; }));
  gf::GradientTape tape;
  tape.watch(x);
  const Tensor y = gf::dropout(x) * noisy(gf::zeros(64));
  EXPECT_TRUE(close(tape.replay(y, {{x, x * 3}}), y * 3));
  EXPECT_RAISES(gf::AutodiffError, tape.replay(noisy(x > 0), {{x, -x}}), "marked with disable");
  EXPECT_EQ(runs, 2);
  const Tensor slope = tape.gradient(y, x);
  EXPECT_RAISES(gf::AutodiffError, tape.replay(slope, {{x, -x}}), "create_graph");
}

TEST(TapeGraph, RunsOnAnyBackend) {
  const Tensor x = sample({4, 3});
  const Tensor fixed = sample({3, 3});
  const auto f = [&](const Tensor& a) {
    return gf::log_softmax(gf::matmul(fixed, gf::transpose(a, 0, 1)) * 2, 0);
  };
  gf::GradientTape tape;
  gf::exp(fixed);
  tape.watch(x);
  const Tensor y = f(x);
  const gf::compiler::Graph graph =
      tape.to_graph({y, tape.gradient(gf::square(y), x, {.create_graph = true})});
  tape.stop();
  ASSERT_EQ(graph.example_inputs().size(), 2);
  EXPECT_TRUE(close(graph.example_inputs()[0], x));
  const Tensor other = sample({4, 3});
  for (const char* name : {"native", "reference", "eager"}) {
    const Tensors found =
        gf::compiler::lookup_backend(name)(graph, graph.example_inputs())({other, fixed});
    EXPECT_TRUE(close(found[0], f(other), 1e-5));
    EXPECT_TRUE(close(found[1],
                      gf::grad([&](const Tensor& a) { return gf::sum(gf::square(f(a))); })(other),
                      1e-4));
  }
}

TEST(BackwardOf, TakesAnyOperationsNameAndChecksItsArguments) {
  const Tensor x = floats({1, 2, 3, 4}, {2, 2});
  const Tensor g = floats({10, 20});
  EXPECT_TRUE(has_values(gf::backward_of("sum", {g}, {g}, {x}, {{"dim", 1}})[0], {10, 10, 20, 20}));
  const Tensor index = gf::tensor({int64_t{1}, int64_t{1}});
  const Tensors found = gf::backward_of("index_select", {g}, {g}, {g, index}, {{"dim", 0}});
  EXPECT_TRUE(has_values(found[0], {0, 30}));
  EXPECT_FALSE(found[1].defined());
  EXPECT_FALSE(gf::backward_of("detach", {g}, {g}, {g})[0].defined());

  EXPECT_RAISES(gf::Error, gf::backward_of("softmax", {x}, {x}, {x}),
                "needs the attribute \"dim\"");
  EXPECT_RAISES(gf::Error, gf::backward_of("sum", {g}, {g}, {x}, {{"axis", 1}}),
                "It takes: dim, keepdim, dtype");
  EXPECT_RAISES(gf::DTypeError, gf::backward_of("sum", {g}, {g}, {x}, {{"dim", 1.5}}),
                "\"dim\" must be an integer");
  EXPECT_RAISES(gf::Error, gf::backward_of("add", {x}, {x}, {x}), "needs input 1");
  EXPECT_RAISES(gf::Error, gf::backward_of("exp", {x}, {x}, {x, x}), "at most 1 inputs");
  EXPECT_RAISES(gf::ShapeError, gf::backward_of("exp", {g}, {x}, {x}),
                "upstream gradient 0 of exp must be");
  EXPECT_RAISES(gf::ShapeError, gf::backward_of("sum", {g}, {g}, {x}), "output 0 of sum must be");
  EXPECT_RAISES(gf::AutodiffError, gf::backward_of("dropout", {x}, {x}, {x}), "seed and draw");
}

}  // namespace
