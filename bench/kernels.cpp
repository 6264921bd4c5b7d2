#include "bench.h"

namespace {

/// The arguments are the rows, the columns and the depth.
void matmul(benchmark::State& state) {
  // Measured beside each repetition, since a shared machine's speed drifts.
  const double peak = measure_peak_flops(gf::get_num_threads());
  const gf::Tensor a = normal({state.range(0), state.range(2)});
  const gf::Tensor b = normal({state.range(2), state.range(1)});
  gf::matmul(a, b);
  for ([[maybe_unused]] auto _ : state) benchmark::DoNotOptimize(gf::matmul(a, b));

  const auto flops = static_cast<double>(2 * state.range(0) * state.range(1) * state.range(2));
  constexpr auto rate = benchmark::Counter::kIsIterationInvariantRate;
  state.counters["flops"] = {flops, rate};
  state.counters["peak_flops"] = peak;
  state.counters["percent_of_peak"] = {100 * flops / peak, rate};
}

void eager_add_16(benchmark::State& state) {
  const gf::Tensor a = normal(16);
  const gf::Tensor b = normal(16);
  gf::add(a, b);
  for ([[maybe_unused]] auto _ : state) benchmark::DoNotOptimize(a + b);
}

void compiled_call_16(benchmark::State& state) {
  const gf::Tensor a = normal(16);
  const gf::Tensor b = normal(16);
  const auto add = gf::compile([](const gf::Tensor& x, const gf::Tensor& y) { return x + y; });
  add(a, b);
  for ([[maybe_unused]] auto _ : state) benchmark::DoNotOptimize(add(a, b));
}

BENCHMARK(matmul)
    ->Args({128, 256, 784})
    ->Args({1024, 1024, 1024})
    ->Apply(by_median)
    ->Unit(benchmark::kMillisecond);
BENCHMARK(eager_add_16)->Apply(by_median);
BENCHMARK(compiled_call_16)->Apply(by_median);

}  // namespace
