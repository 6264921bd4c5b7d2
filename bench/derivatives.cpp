// How the gradients of long loops and deep networks grow.

#include "bench.h"

namespace {

constexpr double mebibyte = 1 << 20;

/// The gradient of where 32 pendulums end, in where they start.
auto pendulum_gradient(int64_t steps) {
  using State = std::pair<gf::Tensor, gf::Tensor>;
  return gf::compile(gf::grad([=](const gf::Tensor& start) {
    const auto step = [](const State& now, std::tuple<> nothing) {
      const gf::Tensor spin = now.second - 0.01 * gf::sin(now.first);
      return std::pair(State(now.first + 0.01 * spin, spin), nothing);
    };
    const State first(start, gf::zeros_like(start));
    return gf::sum(gf::scan(step, first, std::tuple(), {.length = steps}).first.first);
  }));
}

void scan_gradient(benchmark::State& state) {
  const auto gradient = pendulum_gradient(state.range(0));
  const gf::Tensor start = normal(32);
  gradient(start);
  for ([[maybe_unused]] auto _ : state) benchmark::DoNotOptimize(gradient(start));
  state.counters["arena_MiB"] = static_cast<double>(gradient.stats().arena_bytes) / mebibyte;
}

/// The gradient of eight blocks of eight layers, each 256 wide, on a batch of 1024.
void deep_network(benchmark::State& state, bool checkpoints) {
  const auto block = [](const gf::Tensor& weights, gf::Tensor x) {
    for (int i = 0; i < 8; ++i) x = gf::tanh(gf::matmul(x, weights));
    return x;
  };
  using Weights = std::vector<gf::Tensor>;
  const auto gradient = gf::compile(gf::grad([=](const Weights& weights, gf::Tensor x) {
    for (const gf::Tensor& w : weights) x = checkpoints ? gf::checkpoint(block)(w, x) : block(w, x);
    return gf::sum(x);
  }));
  Weights weights(8);
  for (gf::Tensor& w : weights) w = normal({256, 256}, 1.0 / 16);
  const gf::Tensor x = normal({1024, 256});
  gradient(weights, x);
  for ([[maybe_unused]] auto _ : state) benchmark::DoNotOptimize(gradient(weights, x));
  state.counters["arena_MiB"] = static_cast<double>(gradient.stats().arena_bytes) / mebibyte;
}

BENCHMARK(scan_gradient)
    ->RangeMultiplier(10)
    ->Range(1000, 100'000)
    ->Apply(by_median)
    ->Unit(benchmark::kMillisecond);
BENCHMARK_CAPTURE(deep_network, plain, false)->Apply(by_median)->Unit(benchmark::kMillisecond);
BENCHMARK_CAPTURE(deep_network, checkpoints, true)->Apply(by_median)->Unit(benchmark::kMillisecond);

}  // namespace

double time_scan_compilation(int64_t steps) {
  const auto gradient = pendulum_gradient(steps);
  const gf::Tensor start = normal(32);
  const double first = seconds_of([&] { gradient(start); });
  return first - seconds_of([&] { gradient(start); });
}
