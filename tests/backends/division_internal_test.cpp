// How the work of real layers would divide among many threads. This counts work, and times nothing.

#include "backends/cpu/passes.h"
#include "backends/cpu/plan/plan.h"
#include "codegen/plan/input_layouts.h"
#include "runtime/capture/functions.h"
#include "support/support.h"

namespace {

using namespace gf::detail;
using ::Tensors;

constexpr int many_threads = 64;

/// Work in all, and on the longest path if each step's tasks are shared out evenly.
struct Spread {
  double all = 0, longest = 0;
};

Spread spread_of(const cpu::Plan& plan, int64_t threads) {
  const auto rounds = [&](int64_t tasks) {
    return std::ceil(static_cast<double>(tasks) / static_cast<double>(threads)) /
           static_cast<double>(tasks);
  };
  Spread total;
  for (const cpu::Step& step : plan.steps) {
    if (const auto* kernel = std::get_if<cpu::KernelLaunch>(&step.work)) {
      total.all += static_cast<double>(hint(kernel->work));
      total.longest += static_cast<double>(hint(kernel->work)) * rounds(hint(kernel->tasks));
      continue;
    }
    const auto& loop = std::get<cpu::StripsStep>(std::get<cpu::Nested>(step.work));
    const int64_t strips = hint(gf::detail::divide_up(step.sizes[loop.units], loop.length));
    const Spread body = spread_of(step.bodies[0], loop.in_turn ? threads : 1);
    total.all += body.all * static_cast<double>(strips);
    total.longest +=
        body.longest * static_cast<double>(strips) *
        (loop.in_turn ? 1 : rounds(loop.partial_sums > 0 ? loop.partial_sums : strips));
  }
  return total;
}

/// How many of 64 threads are busy on average.
double busy_threads(const Program& program, const std::vector<gf::Shape>& shapes) {
  const ThreadCountScope threads(many_threads);
  std::vector<TensorType> types;
  for (const gf::Shape& shape : shapes) types.push_back({gf::float32, shape});
  const Graph graph = cpu::optimize_for_cpu(capture_graph(types, [&](std::span<const Tensor> in) {
    const Tensors results = program({in.begin(), in.end()});
    return gf::detail::Tensors(results.begin(), results.end());
  }));
  const codegen::Target target = codegen::emission_target("x86_64-linux-gnu", "x86-64-v3");
  const Spread spread = spread_of(
      {cpu::ScheduledProgram(graph, {codegen::dense_layouts(graph).views}, {.target = &target}),
       {}},
      many_threads);
  return spread.all / spread.longest;
}

Tensor bottleneck(const Tensors& in) {
  const Tensor wide = gf::relu(gf::conv2d(in[0], in[1]));
  return gf::conv2d(gf::relu(gf::conv2d(wide, in[2], {.padding = 1, .groups = 144})), in[3]);
}

Tensor feed_forward(const Tensors& in) {
  return gf::matmul(gf::gelu(gf::matmul(in[0], in[1])), in[2]);
}

Tensor attention(const Tensors& in) {
  return gf::scaled_dot_product_attention(in[0], in[1], in[2]);
}

using Layer = std::pair<Tensor (*)(const Tensors&), std::vector<gf::Shape>>;

TEST(Division, LayersAndTheirGradientsKeepMostOf64ThreadsBusy) {
  const gf::Shape heads = {1, 9, 2048, 64};
  for (const Layer& layer :
       {Layer{bottleneck, {{8, 24, 56, 56}, {144, 24, 1, 1}, {144, 1, 3, 3}, {24, 144, 1, 1}}},
        Layer{feed_forward, {{2048, 384}, {384, 1536}, {1536, 384}}},
        Layer{attention, {heads, heads, heads}}}) {
    const auto loss = [&](const Tensors& in) { return gf::sum(gf::square(layer.first(in))); };
    EXPECT_GE(
        busy_threads([&](const Tensors& in) { return Tensors{layer.first(in)}; }, layer.second),
        32);
    EXPECT_GE(busy_threads([&](const Tensors& in) { return gf::grad(loss)(in); }, layer.second),
              24);
  }
}

TEST(Division, StripsThatThreadsShareGiveTheSameBits) {
  // The second has strips within its strips.
  for (const Layer& layer :
       {Layer{bottleneck, {{8, 24, 40, 40}, {144, 24, 1, 1}, {144, 1, 3, 3}, {24, 144, 1, 1}}},
        Layer{feed_forward, {{2048, 384}, {384, 1536}, {1536, 384}}}}) {
    Tensors in;
    for (const gf::Shape& shape : layer.second) in.push_back(gf::randn(shape));
    const auto on_threads = [&](int count) {
      const ThreadCountScope threads(count);
      return gf::compile(
          gf::grad([&](const Tensors& own) { return gf::sum(gf::square(layer.first(own))); }))(in);
    };
    const Tensors few = on_threads(2), many = on_threads(16);
    for (size_t i = 0; i < in.size(); ++i) EXPECT_TRUE(gf::equal(many[i], few[i]));
  }
}

}  // namespace
