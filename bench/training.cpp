#include <cmath>
#include <functional>
#include <random>

#include "bench.h"

gf::Tensor normal(const gf::Shape& shape, double deviation) {
  static std::mt19937
      engine;  // NOLINT(bugprone-random-generator-seed): every run should time the same numbers.
  std::normal_distribution<float> distribution(0, static_cast<float>(deviation));
  size_t count = 1;
  for (const gf::Dim& size : shape) count *= static_cast<size_t>(size.specialize());
  std::vector<float> values(count);
  for (float& value : values) value = distribution(engine);
  return gf::reshape(gf::tensor(values), shape);
}

namespace {

/// The weight and the bias of each layer in turn.
using Weights = std::vector<gf::Tensor>;
using Unary = gf::Tensor (*)(const gf::Operand&);
using Loss = gf::Tensor (*)(const gf::Tensor&, const gf::Tensor&);

Weights filled_like(const Weights& weights, float value) {
  return gf::tree::map(
      [&](const gf::Tensor& w) {
        return gf::reshape(
            gf::tensor(std::vector(static_cast<size_t>(w.numel().specialize()), value)), w.shape());
      },
      weights);
}

/// One step of training a perceptron with an Adam-like rule, as a pure function: it returns the
/// loss, the new weights and both new moments. Each call has the same arguments.
std::function<void()> make_step(const std::vector<int64_t>& widths, Unary activation, Loss loss_of,
                                const gf::Tensor& targets, bool frozen) {
  Weights weights;
  for (size_t layer = 1; layer < widths.size(); ++layer) {
    const int64_t inputs = widths[layer - 1];
    weights.push_back(normal({inputs, widths[layer]}, 1 / std::sqrt(inputs)));
    weights.push_back(normal(widths[layer], 0.01));
  }
  const auto loss = [=](const Weights& p, gf::Tensor x, const gf::Tensor& y) {
    for (size_t i = 0; i < p.size(); i += 2) {
      x = gf::matmul(i == 0 ? x : activation(x), p[i]) + p[i + 1];
    }
    return loss_of(x, y);
  };
  const auto step = gf::compile(
      [=](Weights p, Weights m, Weights v, const gf::Tensor& x, const gf::Tensor& y) {
        const auto [value, g] = gf::value_and_grad(loss)(p, x, y);
        for (size_t i = 0; i < p.size(); ++i) {
          m[i] = 0.9 * m[i] + 0.1 * g[i];
          v[i] = 0.999 * v[i] + 0.001 * g[i] * g[i];
          p[i] = p[i] - 1e-3 * m[i] / (gf::sqrt(v[i]) + 1e-8);
        }
        return std::tuple(value, p, m, v);
      },
      {.fullgraph = true, .frozen = frozen});
  return [=, m = filled_like(weights, 0), v = filled_like(weights, 1e-4F),
          x = normal({targets.size(0), widths[0]})] {
    benchmark::DoNotOptimize(step(weights, m, v, x, targets));
  };
}

std::function<void()> make_workload(const std::string& name, bool frozen = false) {
  if (name == "tiny_mlp") {
    const Loss loss = [](const gf::Tensor& out, const gf::Tensor& y) {
      return gf::mse_loss(out, y);
    };
    return make_step({16, 32, 32, 4}, gf::tanh, loss, normal({8, 4}), frozen);
  }
  std::vector<int64_t> labels(128);
  for (size_t i = 0; i < labels.size(); ++i) labels[i] = static_cast<int64_t>(i * 7 % 10);
  const Loss loss = [](const gf::Tensor& out, const gf::Tensor& y) {
    return gf::cross_entropy(out, y);
  };
  return make_step({784, 256, 128, 10}, gf::relu, loss, gf::tensor(labels), frozen);
}

void step(benchmark::State& state, const char* workload) {
  const std::function<void()> run = make_workload(workload);
  run();
  for ([[maybe_unused]] auto _ : state) run();
}

/// The time of a step that checks its body over that of a frozen one. The two take short turns,
/// since a shared machine's speed drifts.
void checked_over_frozen(benchmark::State& state, const char* workload, int calls_in_a_turn) {
  const std::array steps = {make_workload(workload), make_workload(workload, /*frozen=*/true)};
  const auto turn = [&](const std::function<void()>& run) {
    run();
    return seconds_of([&] {
      for (int call = 0; call < calls_in_a_turn; ++call) run();
    });
  };
  std::vector<double> ratios;
  for ([[maybe_unused]] auto _ : state) {
    const double checked = turn(steps[0]);
    ratios.push_back(checked / turn(steps[1]));
  }
  std::ranges::sort(ratios);
  state.counters["ratio"] = ratios[ratios.size() / 2];
}

BENCHMARK_CAPTURE(checked_over_frozen, mlp, "mlp", 10)
    ->Apply(by_median)
    ->Unit(benchmark::kMillisecond);
BENCHMARK_CAPTURE(checked_over_frozen, tiny_mlp, "tiny_mlp", 200)
    ->Apply(by_median)
    ->Unit(benchmark::kMillisecond);
BENCHMARK_CAPTURE(step, mlp, "mlp")->Apply(by_median)->Unit(benchmark::kMillisecond);
BENCHMARK_CAPTURE(step, tiny_mlp, "tiny_mlp")->Apply(by_median)->Unit(benchmark::kMicrosecond);

}  // namespace

double time_first_step(const std::string& workload) { return seconds_of(make_workload(workload)); }
