#include <memory_resource>
#include <thread>

#include "support/support.h"

namespace {

using gf::ExecutionContext;
using testing::ElementsAre;

int64_t live_bytes() { return ExecutionContext::memory_info().live_bytes; }

TEST(Context, IsInEffectInItsScopeAndOnItsThread) {
  ExecutionContext& outside = gf::current_context();
  ExecutionContext context;
  context.phase = gf::Phase::Eval;
  {
    const auto scope = context.enter();
    EXPECT_EQ(&gf::current_context(), &context);
    EXPECT_TRUE(has_values(gf::dropout(gf::ones(4)), {1, 1, 1, 1}));
    std::thread([&] {
      EXPECT_EQ(gf::current_phase(), gf::Phase::Train);
      EXPECT_RAISES(gf::Error, context.enter(), "entered again");
    }).join();
    const gf::PhaseScope training(gf::Phase::Train);
    EXPECT_EQ(context.phase, gf::Phase::Train);
  }
  EXPECT_EQ(context.phase, gf::Phase::Eval);
  EXPECT_EQ(&gf::current_context(), &outside);
  EXPECT_RAISES(gf::compiler::GraphCaptureError,
                gf::compile([&] { const auto scope = context.enter(); })(),
                "around the compiled function");
}

TEST(Context, RunsEagerOperationsOnItsBackend) {
  const Tensor x = sample({3, 5, 7, 2, 3}, gf::float64);
  const auto f = [](const Tensor& a) { return gf::sum(gf::softmax(gf::cosh(a), 2) * a); };
  ExecutionContext context;
  EXPECT_RAISES(gf::Error, context.backend = "cuda", "but got \"cuda\"");
  context.backend = "reference";
  EXPECT_EQ(context.backend.name(), "reference");
  const int64_t code_bytes = ExecutionContext::memory_info().code_bytes;
  const auto scope = context.enter();
  const Tensor interpreted = gf::grad(f)(x);
  EXPECT_EQ(ExecutionContext::memory_info().code_bytes, code_bytes);
  context.backend = "native";
  EXPECT_TRUE(close(gf::grad(f)(x), interpreted, 1e-12));
  EXPECT_GT(ExecutionContext::memory_info().code_bytes, code_bytes);
}

TEST(Context, MetaGivesShapesAndNothingElse) {
  const Variable real(floats({1, 2}));
  ExecutionContext context;
  context.backend = "meta";
  Tensor kept;
  {
    const auto scope = context.enter();
    const gf::nn::Linear layer(40'000, 25'000);
    const gf::optim::Adam adam(gf::parameters(layer));
    const auto step = [&](const Tensor& x) {
      gf::GradientTape tape;
      const Tensor y = gf::softmax(layer(x), 1);
      adam.step(tape.gradient(y, adam.parameters()));
      return y;
    };
    EXPECT_EQ(step(gf::randn({8, 40'000})).shape(), gf::Shape({8, 25'000}));
    kept = gf::compile(step)(gf::randn({2, 40'000}));
    EXPECT_RAISES(gf::Error, real.assign(real * 2), "cannot take a meta tensor");
    EXPECT_RAISES(gf::Error, gf::compile([&] { real.assign(real * 2); })(),
                  "cannot take a meta tensor");
  }
  EXPECT_LT(context.stats().peak_bytes - live_bytes(), 1000);
  EXPECT_EQ(to_string(kept + 1), "<meta float32[2, 25000]>");
  EXPECT_RAISES(gf::Error, gf::sum(kept).item<float>(), "a meta tensor (float32[]) has no values");
  EXPECT_TRUE(has_values(real, {1, 2}));
}

struct CountingResource final : std::pmr::memory_resource {
  size_t held = 0;

  void* do_allocate(size_t bytes, size_t alignment) override {
    held += bytes;
    return std::pmr::new_delete_resource()->allocate(bytes, alignment);
  }
  void do_deallocate(void* memory, size_t bytes, size_t alignment) override {
    held -= bytes;
    std::pmr::new_delete_resource()->deallocate(memory, bytes, alignment);
  }
  bool do_is_equal(const memory_resource& other) const noexcept override { return this == &other; }
};

TEST(Context, ItsAllocatorHoldsResultsAndNothingThatLasts) {
  CountingResource resource;
  const Tensor x = sample({10, 10});
  const Variable eager(x);
  const Variable compiled(x);
  const auto constant = gf::compiler::assume_constant_result([&] { return x + 1; });
  Tensor closed_over;
  const auto f =
      gf::compile([&] { compiled.assign(gf::matmul(gf::matmul(x, constant()), closed_over)); });
  {
    ExecutionContext context;
    context.allocator = &resource;
    const auto scope = context.enter();
    closed_over = x * x;
    EXPECT_EQ(resource.held, 400);
    eager.assign(x + x);
    f();
    closed_over = {};
  }
  EXPECT_EQ(resource.held, 0);
  EXPECT_TRUE(close(eager, x + x));
  EXPECT_TRUE(close(compiled, gf::matmul(gf::matmul(x, x + 1), x * x), 1e-4));
}

struct Pair final : gf::nn::Module<Pair> {
  gf::nn::Linear first{3, 4}, second{4, 2};
  GRADFUSE_FIELDS(first, second)
  Tensor forward(const Tensor& x, const std::string&) const { return second(first(x)); }
};

TEST(Context, HooksRunAroundEachModuleAndNotInARecomputation) {
  const Pair model;
  std::vector<std::string> seen;
  ExecutionContext context;
  context.hooks.on_forward_begin = [&](const gf::ModuleRef& module, const Tensors& inputs) {
    EXPECT_EQ(inputs.size(), 1);
    seen.push_back(module.get<Pair>() == &model ? "model" : module.name());
  };
  context.hooks.on_forward_end = [&](const gf::ModuleRef&, const Tensors&, const Tensors& output) {
    seen.push_back(to_string(output.at(0).shape()));
  };
  const auto scope = context.enter();
  gf::grad([&](const Tensor& x) {
    return gf::sum(gf::checkpoint([&](const Tensor& a) { return model(a, "text"); })(x));
  })(sample(3));
  EXPECT_THAT(seen, ElementsAre("model", "gradfuse::nn::Linear", "[4]", "gradfuse::nn::Linear",
                                "[2]", "[2]"));
}

TEST(Context, RecordingsNestAndEachPopsItsOwnTape) {
  const Variable w(2.0);
  ExecutionContext context;
  int made = 0;
  context.tape_factory = [&] {
    ++made;
    return std::make_shared<gf::GradientTape>();
  };
  EXPECT_RAISES(gf::AutodiffError, context.stop_recording(), "nothing is recording");
  const auto outer = context.start_recording();
  ExecutionContext::TapePointer left_open;
  const auto [inner, y] = context.record([&] {
    EXPECT_EQ(context.tape_stack().size(), 2);
    left_open = context.start_recording();
    return w * w;
  });
  EXPECT_THAT(context.tape_stack(), ElementsAre(outer, left_open));
  EXPECT_EQ(context.stop_recording(), left_open);
  EXPECT_RAISES(gf::ShapeError, context.record([] { gf::reshape(floats({1}), 2); }), "reshape");
  EXPECT_EQ(context.current_tape(), outer);
  const Tensor z = y * w;
  context.stop_recording();
  EXPECT_EQ(context.current_tape(), nullptr);
  EXPECT_EQ(made, 4);
  EXPECT_THAT(names_of(inner->operations()), ElementsAre("mul"));
  EXPECT_TRUE(has_values(outer->gradient(z, w), {12}));
}

TEST(Context, BackwardAddsIntoItsGradients) {
  const Variable w(3.0);
  const Variable unused(1.0);
  ExecutionContext context;
  EXPECT_RAISES(gf::AutodiffError, context.backward(w, w), "has recorded none");
  for (const double expected : {6, 12}) {
    const Tensor y = context.record([&] { return w * w; }).second;
    context.backward(y, {w, w});
    EXPECT_RAISES(gf::AutodiffError, context.backward(y, {w, unused}), "source 1");
    EXPECT_TRUE(has_values(context.grad(w), {expected}));
  }
  EXPECT_FALSE(context.grad(unused).defined());
  context.zero_grad();
  EXPECT_FALSE(context.grad(w).defined());
}

TEST(Context, PresetsRecordATapeAGraphOrBoth) {
  const Tensor x = floats({1, 2});
  const Variable w(floats({3, 4}));
  const auto check = [&](ExecutionContext&& context, bool tape, bool graph) {
    const auto scope = context.enter();
    const Tensor y = gf::sum(x * w + 1);
    ASSERT_EQ(context.current_tape() != nullptr, tape);
    if (graph) {
      EXPECT_TRUE(has_values(context.compute_graph().run({x * 2, w}).at(0), {24}));
    } else {
      EXPECT_RAISES(gf::Error, context.compute_graph(), "GraphSink");
    }
    if (!tape) return;
    const std::vector<gf::OpTrace> all = context.current_tape()->operations();
    EXPECT_EQ(all[1].input_refs[0], all[0].output_refs[0]);
    EXPECT_TRUE(close(context.session().value(all[2].output_refs[0]), y));
    context.backward(y, w);
    EXPECT_TRUE(close(context.grad(w), x));
    context.clear_session();
    EXPECT_RAISES(gf::HandleError, context.session().value(all[2].output_refs[0]), "generation");
  };
  check(ExecutionContext::eager(), false, false);
  check(ExecutionContext::tape(), true, false);
  check(ExecutionContext::graph(), false, true);
  check(ExecutionContext::tape_and_graph(), true, true);
}

struct NameSink final : gf::Sink {
  std::vector<std::string> names;
  void on_trace(const gf::OpTrace& trace) override {
    names.push_back(gf::sum(trace.outputs[0]).defined() ? trace.name : "");
  }
};

TEST(Context, SinksGetEachTraceOnce) {
  const Variable w(floats({1, 2}));
  gf::GradientTape stopped;
  stopped.stop();
  gf::GradientTape recording;
  const auto names = std::make_shared<NameSink>();
  const auto graph = std::make_shared<gf::GraphSink>();
  ExecutionContext context;
  context.sink = std::make_shared<gf::CompositeSink>(
      std::vector<std::shared_ptr<gf::Sink>>{names, std::make_shared<gf::TapeSink>(stopped),
                                             std::make_shared<gf::TapeSink>(recording), graph});
  Tensor y;
  {
    const auto scope = context.enter();
    y = gf::compile([&](const Tensor& a) { return a * w; })(gf::mean(w * w));
  }
  EXPECT_THAT(names->names, ElementsAre("mul", "mean", "call"));
  EXPECT_EQ(context.compute_graph().outputs().size(), 1);
  for (gf::GradientTape* tape : {&stopped, &recording})
    EXPECT_EQ(names_of(tape->operations()), names->names);
  for (gf::GradientTape* tape : {&stopped, &recording})
    EXPECT_TRUE(has_values(tape->gradient(y, w), {5.5, 8.5}));
}

TEST(Context, CountsKnownWork) {
  constexpr int64_t bytes = 4 << 20;
  const Tensor x = gf::contiguous(gf::ones({1024, 1024}));
  const auto f = gf::compile([](const Tensor& a) { return std::pair(a + 1, gf::sum(a[0])); });
  ExecutionContext context;
  const auto scope = context.enter();
  ExecutionContext::collect_garbage();
  const int64_t before = live_bytes();
  {
    const Tensor y = gf::exp(gf::sin(x));
    EXPECT_EQ(live_bytes(), before + bytes);
    gf::unbind(gf::narrow(y, 0, 0, 3));
    f(x);
  }
  const gf::ExecutionStats stats = context.stats();
  EXPECT_EQ(stats.operations, 5);
  EXPECT_EQ(stats.tensors_created, 1 + 1 + 1 + 3 + 2);
  EXPECT_EQ(stats.peak_bytes, before + 2 * bytes + 4);
  EXPECT_GT(stats.seconds, 0);
  EXPECT_GE(ExecutionContext::memory_info().peak_bytes, stats.peak_bytes);
  EXPECT_EQ(live_bytes(), before);
  EXPECT_EQ(ExecutionContext::memory_info().cached_bytes, 2 * bytes);
  EXPECT_EQ(ExecutionContext::collect_garbage(), 2 * bytes);
  EXPECT_EQ(ExecutionContext::memory_info().cached_bytes, 0);
  context.reset_stats();
  EXPECT_EQ(context.stats().operations, 0);
}

TEST(Context, StopsATapeThatACompiledFunctionLeftRecording) {
  gf::ExecutionContext context;
  const auto scope = context.enter();
  gf::compile([&](const Tensor& x) {
    context.start_recording();
    return x * 2;
  })(gf::ones(2));
  ASSERT_EQ(context.tape_stack().size(), 1);
  context.stop_recording();
  EXPECT_TRUE(context.tape_stack().empty());
}

}  // namespace
