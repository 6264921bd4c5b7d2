// What symbolic sizes cost, and what nested regions save.

#include "bench.h"

namespace {

constexpr int64_t width = 128, heads = 4;

struct Block final : gf::nn::Module<Block> {
  gf::nn::Linear qkv{width, 3 * width}, out{width, width}, up{width, 4 * width},
      down{4 * width, width};
  GRADFUSE_FIELDS(qkv, out, up, down)

  gf::Tensor forward(const gf::Tensor& x) const {
    const gf::Tensor parts = gf::permute(
        gf::reshape(qkv(gf::layer_norm(x, width)), {x.size(0), x.size(1), 3, heads, width / heads}),
        {2, 0, 3, 1, 4});
    const gf::Tensor mixed =
        gf::scaled_dot_product_attention(parts[0], parts[1], parts[2], {.is_causal = true});
    const gf::Tensor h = x + out(gf::reshape(gf::transpose(mixed, 1, 2), x.shape()));
    return h + down(gf::gelu(up(gf::layer_norm(h, width))));
  }
};

/// A training step with symbolic sizes, captured at other sizes, in turn with a specialised one.
/// The arguments are the batch and the length.
void symbolic_step(benchmark::State& state) {
  const Block block;
  const gf::optim::Adam adam(gf::parameters(block), {.lr = 1e-4});
  const auto step = [&](const gf::Tensor& x) {
    gf::GradientTape tape;
    adam.step(tape.gradient(gf::mean(gf::square(block(x))), adam.parameters()));
  };
  const auto symbolic = gf::compile(step, {.fullgraph = true});
  const auto fixed = gf::compile(step, {.dynamic = false});
  symbolic(normal({5, 40, width}));
  symbolic(normal({6, 50, width}));
  const gf::Tensor x = normal({state.range(0), state.range(1), width});
  fixed(x);
  symbolic(x);
  double fixed_seconds = 0;
  double symbolic_seconds = 0;
  for ([[maybe_unused]] auto _ : state) {
    fixed_seconds += seconds_of([&] { fixed(x); });
    const double seconds = seconds_of([&] { symbolic(x); });
    state.SetIterationTime(seconds);
    symbolic_seconds += seconds;
  }
  state.counters["times_specialised"] = symbolic_seconds / fixed_seconds;
}

BENCHMARK(symbolic_step)
    ->Args({2, 16})
    ->Args({3, 37})
    ->Args({8, 128})
    ->Args({16, 250})
    ->UseManualTime()
    ->MinTime(0.2)
    ->Repetitions(9)
    ->ReportAggregatesOnly()
    ->Unit(benchmark::kMillisecond);

}  // namespace

double time_stack_compilation(int64_t blocks) {
  const std::vector<Block> stack(static_cast<size_t>(blocks));
  const auto region = gf::compiler::nested_compile_region(
      [](const Block& block, const gf::Tensor& x) { return block(x); });
  const auto gradient =
      gf::compile(gf::grad<0, 1>([&](const std::vector<Block>& all, gf::Tensor x) {
        for (const Block& block : all) x = region(block, x);
        return gf::mean(gf::square(x));
      }));
  const gf::Tensor x = normal({2, 32, width});
  const double first = seconds_of([&] { gradient(stack, x); });
  return first - seconds_of([&] { gradient(stack, x); });
}
