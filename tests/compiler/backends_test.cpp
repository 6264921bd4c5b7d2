#include "support/support.h"

namespace {

using namespace gf::compiler;
using In = const Tensor&;
using testing::ElementsAre;

Tensor sum_of_squares(In x) { return gf::sum(x * x); }

Runner node_by_node(const Graph& graph, const Tensors&, const Options&) {
  return [graph](const Tensors& inputs) { return graph.run(inputs); };
}

TEST(Backends, AreRegisteredListedAndRemoved) {
  register_backend(node_by_node, "mine");
  register_debug_backend(node_by_node, "noisy");
  register_experimental_backend(node_by_node, "bold", {.training = false});
  EXPECT_THAT(list_backends(), ElementsAre("mine", "native"));
  EXPECT_THAT(list_backends({"debug"}), ElementsAre("bold", "mine", "native"));
  EXPECT_FALSE(get_backend_capabilities("bold").training);
  EXPECT_RAISES(InvalidBackend, register_backend(node_by_node, "mine"), "already registered");
  set_default_backend("bold");
  EXPECT_EQ(get_default_backend().name(), "bold");
  const auto f = gf::compile(sum_of_squares);
  set_default_backend();
  for (const char* name : {"mine", "noisy", "bold"}) unregister_backend(name);
  EXPECT_TRUE(has_values(f(floats({1, 2})), {5}));
  EXPECT_RAISES(gf::AutodiffError, gf::grad(f)(floats({1, 2})), "does not support training");
  EXPECT_THAT(list_backends({}), ElementsAre("check", "eager", "native", "reference"));
  EXPECT_RAISES(InvalidBackend, unregister_backend("native"), "built in");
}

TEST(Backends, AnUnknownNameHasSuggestions) {
  EXPECT_THAT([] { lookup_backend("refrence"); },
              testing::Throws<InvalidBackend>(testing::AllOf(
                  testing::Field(&InvalidBackend::name, "refrence"),
                  testing::Field(&InvalidBackend::suggestions, ElementsAre("reference")))));
  EXPECT_RAISES(InvalidBackend, set_default_backend(BackendFunction()), "an empty function");
}

TEST(Backends, ADependencyIsASharedLibrary) {
  register_backend(node_by_node, "fine", {}, {.optional_deps = {"libm.so.6"}});
  register_backend(node_by_node, "lacking", {}, {.optional_deps = {"libabsent.so"}});
  EXPECT_TRUE(has_values(gf::compile(sum_of_squares, {.backend = "fine"})(floats({3})), {9}));
  EXPECT_RAISES(InvalidBackend, gf::compile(sum_of_squares, {.backend = "lacking"}),
                "needs libabsent.so");
  for (const char* name : {"fine", "lacking"}) unregister_backend(name);
}

TEST(Backends, CapabilitiesAreHonoured) {
  int graphs = 0;
  const auto counting = [&](const Graph& graph, const Tensors& inputs, const Options& options) {
    ++graphs;
    return node_by_node(graph, inputs, options);
  };
  register_backend(counting, "narrow", {},
                   BackendCapabilities{.dynamic_shapes = false, .dtypes = {gf::float32}});
  const auto f = gf::compile(sum_of_squares, {.backend = "narrow", .dynamic = true});
  unregister_backend("narrow");
  for (const int size : {2, 3, 3}) EXPECT_EQ(f(gf::ones(size)).item<int>(), size);
  EXPECT_EQ(graphs, 2);
  EXPECT_RAISES(gf::DTypeError, f(gf::ones(2, {gf::float64})), "float64");
  register_backend(counting, "future", {}, {.contract_version = 2});
  EXPECT_RAISES(InvalidBackend, gf::compile(sum_of_squares, {.backend = "future"}), "version");
  unregister_backend("future");
}

TEST(Backends, ACallableSeesEachGraphOnceAndRunsDerivatives) {
  std::vector<std::string> last_ops;
  const auto backend = [&](const Graph& graph, const Tensors& inputs, const Options& options) {
    last_ops.push_back(graph.nodes().back().op);
    EXPECT_EQ(options, (Options{{"level", 2}}));
    EXPECT_EQ(inputs.size(), graph.inputs().size());
    EXPECT_THAT(to_string(graph), HasSubstr("return " + graph.outputs()[0]));
    return node_by_node(graph, inputs, options);
  };
  const auto f =
      gf::compile(sum_of_squares, {.backend = backend, .options = {{"level", 2}}, .dynamic = true});
  EXPECT_TRUE(has_values(gf::grad(f)(floats({1, 2})), {2, 4}));
  EXPECT_TRUE(has_values(gf::grad(f)(floats({1, 2, 3})), {2, 4, 6}));
  EXPECT_THAT(last_ops, ElementsAre("sum", "add"));
}

TEST(Backends, EveryResultIsChecked) {
  const auto echo = [](const Graph&, const Tensors&, const Options&) {
    return [](const Tensors& inputs) { return inputs; };
  };
  EXPECT_RAISES(gf::ShapeError, gf::compile(sum_of_squares, {.backend = echo})(floats({1})),
                "result 0 of the backend must be float32[]");
}

TEST(NativeCheck, AcceptsEveryKindOfKernel) {
  const auto loss = [](const Tensors& in) {
    const Tensor features = gf::max_pool2d(gf::relu(gf::conv2d(in[0], in[1], {.padding = 1})), 2);
    const auto step = [](In c, In x) { return std::pair(gf::tanh(c + x), gf::cumsum(c, 0)); };
    const Tensor rows = gf::sort(gf::flatten(features, 1)).values;
    return gf::cross_entropy(gf::scan(step, rows[0], rows).second, gf::tensor({1, 0, 5}));
  };
  for (const Tensor& x : other_layouts(sample({3, 2, 6, 6}))) {
    const Tensors inputs = {x, sample({5, 2, 3, 3})};
    const auto checked = gf::compile(gf::grad(loss), {.backend = "check", .dynamic = true});
    EXPECT_TRUE(close(checked(inputs)[1], gf::grad(loss)(inputs)[1], 1e-5));
  }
}

TEST(Modes, AreSetsOfOptionsThatAreCheckedAtOnce) {
  EXPECT_EQ(list_mode_options("reduce-overhead"),
            (Options{{"keep_buffers", true}, {"threads", 1}}));
  EXPECT_RAISES(gf::Error, gf::compile(sum_of_squares, {.mode = "fast"}), "but got \"fast\"");
  EXPECT_RAISES(gf::Error, gf::compile(sum_of_squares, {.options = {{"speed", 1}}}),
                "but got \"speed\"");
  const Program program = [](const Tensors& in) {
    return Tensors{gf::softmax(gf::matmul(in[0], in[1]), 0)};
  };
  for (const auto& [mode, options] : list_mode_options()) {
    const auto f = gf::compile(program, {.mode = mode, .dynamic = true});
    for (const int64_t rows : {70, 70, 130}) {
      const Tensors inputs = {sample({rows, 9}), sample({9, 200})};
      EXPECT_TRUE(close(f(inputs)[0], program(inputs)[0], 1e-5)) << mode;
    }
  }
}

TEST(Explain, GivesKernelsGuardsAndReasons) {
  const gf::Function<Tensor(Tensor, int)> f =
      gf::compile([](In x, int k) { return gf::exp(x) * k; });
  f(gf::ones(4), 2);
  const Explanation report = f.explain(gf::ones(4), 3);
  ASSERT_EQ(report.kernels.size(), 1U);
  EXPECT_THAT(report.kernels[0].operations, ElementsAre("exp", "mul"));
  EXPECT_EQ(report.kernels[0].flops, 8);
  EXPECT_EQ(report.kernels[0].bytes, 36);  // With the run-time scalar.
  EXPECT_THAT(report.guards, ElementsAre("argument 0 is float32[4]"));
  EXPECT_THAT(report.recompiles, ElementsAre("argument 1 is 3, and was 2"));
  EXPECT_THAT(report.graphviz, HasSubstr("subgraph cluster_0"));
  EXPECT_THAT(to_string(report), HasSubstr("8 FLOP"));
}

}  // namespace
