#include "support/support.h"

namespace {

using testing::ElementsAre;

/// A context with one observer, which is in effect while this exists.
template <class Observer>
struct Observed {
  template <class... Args>
  explicit Observed(const Args&... args) : observer(std::make_shared<Observer>(args...)) {
    context.observers.add(observer);
  }
  Observer* operator->() const { return observer.get(); }

  std::shared_ptr<Observer> observer;
  gf::ExecutionContext context;
  gf::ExecutionContext::Scope scope = context.enter();
};

struct Log final : gf::Observer {
  std::vector<std::string> lines;

  void on_op_start(const gf::OpTrace& trace) override {
    lines.push_back(trace.name + " " + std::to_string(trace.outputs.size()));
  }
  void on_op_end(const gf::OpTrace& trace) override {
    lines.push_back(to_string(gf::sum(trace.outputs[0])));
  }
  void on_op_error(const gf::OpTrace&, const std::exception& error) override {
    lines.emplace_back(error.what());
  }
};

TEST(Observers, HearOfEachOutermostOperation) {
  const Tensor x = floats({0, 0});
  Observed<Log> log;
  log.context.observers.add(log.observer);
  gf::softmax(x, 0);
  gf::compile([](const Tensor& a) { return a + 2; })(x);
  EXPECT_RAISES(gf::IndexError, gf::softmax(x, 4), "softmax");
  EXPECT_THAT(log->lines, ElementsAre("softmax 0", "1.0", "call 0", "4.0", "softmax 0",
                                      HasSubstr("softmax: ")));
  EXPECT_TRUE(log.context.observers.remove(log.observer));
  EXPECT_FALSE(log.context.observers.remove(log.observer));
  gf::exp(x);
  log.context.observers.add(log.observer);
  log.context.observers.clear();
  gf::exp(x);
  EXPECT_EQ(log->lines.size(), 6);
}

TEST(Observers, HearOfBothEndsThoughAnotherRaises) {
  struct Raising final : gf::Observer {
    void on_op_start(const gf::OpTrace& trace) override {
      if (trace.name == "sin") throw gf::Error("at the start");
    }
    void on_op_end(const gf::OpTrace&) override { throw gf::Error("at the end"); }
  };
  const Tensor x = floats({0, 0});
  const auto log = std::make_shared<Log>();
  Observed<Raising> raising;
  raising.context.observers.add(log);
  EXPECT_RAISES(gf::Error, gf::sin(x), "at the start");
  EXPECT_RAISES(gf::Error, gf::cos(x), "at the end");
  EXPECT_THAT(log->lines, ElementsAre("sin 0", "at the start", "cos 0", "2.0"));
}

TEST(Profiler, CountsOperationsTheirGradientsAndTheKernelsOfCalls) {
  const Tensor x = sample({32, 32});
  const auto f =
      gf::compile([](const Tensor& a) { return gf::softmax(gf::tanh(gf::matmul(a, a)), 1); },
                  {.name = "layer"});
  const Observed<gf::Profiler> profiler;
  for (int i = 0; i < 3; ++i) f(x);
  gf::grad([](const Tensor& a) { return gf::sum(gf::sin(a)); })(x);

  const std::vector<gf::ProfileRow> rows = profiler->rows();
  EXPECT_TRUE(std::ranges::is_sorted(rows, std::greater(), &gf::ProfileRow::seconds));
  const auto layer = std::ranges::find(rows, "layer", &gf::ProfileRow::name);
  ASSERT_NE(layer, rows.end());
  EXPECT_EQ(layer->calls, 3);
  ASSERT_EQ(layer->kernels.size(), 2);
  EXPECT_THAT(layer->kernels[0].name, testing::StartsWith("matmul"));
  EXPECT_EQ(layer->kernels[1].calls, 3);
  EXPECT_THAT(profiler->table(), HasSubstr("   sin backward\n"));
  EXPECT_THAT(profiler->table(), HasSubstr("  kernel: matmul"));
  EXPECT_RAISES(gf::Error, profiler->save_trace(TemporaryFolder().path() / "no" / "trace.json"),
                "could not write");
  profiler->clear();
  EXPECT_THAT(profiler->rows(), testing::IsEmpty());
}

/// What a `NanFinder` says of a function, which must be the same eager and compiled.
std::string first_nan(const std::function<Tensor(const Tensor&)>& f, const Tensor& x) {
  std::vector<std::string> reports;
  for (const bool disable : {true, false}) {
    const Observed<gf::NanFinder> finder;
    const std::string warning = warnings_of([&] { gf::compile(f, {.disable = disable})(x); });
    const std::optional<gf::NanReport>& first = finder->first();
    reports.push_back(first ? to_string(*first) : "");
    EXPECT_THAT(warning, HasSubstr(reports.back()));
  }
  EXPECT_EQ(reports[0], reports[1]);
  return reports[0];
}

std::string at_line(const std::string& operation, int line) {
  return operation + " made a NaN (observers_test.cpp:" + std::to_string(line) + ")";
}

TEST(NanFinder, NamesTheOperationAndItsLine) {
  const int line = __LINE__ + 2;
  const auto f = [](const Tensor& x) {
    const Tensor bad = gf::log(x - 2);
    return gf::sqrt(bad - 10) + gf::softplus(x * 1e30);
  };
  EXPECT_EQ(first_nan(f, floats({1, 30000})), at_line("log", line));
  EXPECT_EQ(first_nan(f, floats({30000})), "");
  EXPECT_EQ(first_nan(f, floats({not_a_number})), "");
  const int next = __LINE__ + 1;
  const auto composite = [](const Tensor& x) { return gf::softmax(x, 0); };
  EXPECT_EQ(first_nan(composite, floats({inf})), at_line("softmax", next));
}

TEST(NanFinder, NamesTheOperationWhoseGradientMadeIt) {
  const int line = __LINE__ + 2;
  const auto f = [](const Tensor& x) {
    const Tensor root = gf::sqrt(x);
    return gf::sum(root * 0);
  };
  EXPECT_EQ(first_nan(gf::grad(f), floats({0})), at_line("sqrt backward", line));
  EXPECT_EQ(first_nan(gf::grad(gf::compile(f)), floats({0})), at_line("sqrt backward", line));
}

TEST(NanFinder, LooksIntoLoopsAndBranches) {
  const int line = __LINE__ + 1;
  const auto root = [](const Tensor& x) { return gf::sqrt(x); };
  const auto same = [](const Tensor& x) { return x; };
  const auto step = [&](const Tensor& c, const Tensor& x) {
    return std::pair(gf::cond(x > 1, root, same, c - x), c);
  };
  const auto f = [&](const Tensor& xs) { return gf::scan(step, gf::full({}, 3.0), xs).first; };
  EXPECT_EQ(first_nan(f, floats({1, 1, 2, 1})), at_line("sqrt", line));
}

TEST(NanFinder, CanRaiseBeforeACallAssigns) {
  const Variable w(-1.0);
  const Observed<gf::NanFinder> finder(gf::NanFinderOptions{.raises = true});
  const auto step = gf::compile([&] { w.assign(gf::log(w)); });
  EXPECT_RAISES(gf::Error, step(), "log made a NaN");
  EXPECT_TRUE(has_values(w, {-1}));
  finder->clear();
  EXPECT_RAISES(gf::Error, gf::asin(w * 2), "asin made a NaN");
}

}  // namespace
