// What a tape and a context cost for each small operation.

#include "bench.h"

namespace {

constexpr int operations = 120;

/// Operations on 16 elements: a product with a weight, a sum with another, and a tanh, in turn.
gf::Tensor chain(gf::Tensor y, const gf::Tensor& weight, const gf::Tensor& bias) {
  for (int i = 0; i < operations / 3; ++i) y = gf::tanh(y * weight + bias);
  return y;
}

void tape_forward_and_backward(benchmark::State& state) {
  const std::vector<gf::Tensor> inputs = {normal(16), normal(16), normal(16)};
  for ([[maybe_unused]] auto _ : state) {
    gf::GradientTape tape;
    tape.watch(inputs);
    benchmark::DoNotOptimize(tape.gradient(chain(inputs[0], inputs[1], inputs[2]), inputs));
  }
  state.counters["each_operation"] = {
      operations, benchmark::Counter::kIsIterationInvariantRate | benchmark::Counter::kInvert};
}

/// The chain with no context of the user's, in turn with one inside a context that has no
/// listeners.
void idle_context(benchmark::State& state) {
  const gf::Tensor x = normal(16);
  gf::ExecutionContext context;
  double without = 0;
  double within = 0;
  for ([[maybe_unused]] auto _ : state) {
    without += seconds_of([&] { chain(x, x, x); });
    within += seconds_of([&] {
      const auto scope = context.enter();
      chain(x, x, x);
    });
  }
  state.counters["times_without"] = within / without;
}

BENCHMARK(tape_forward_and_backward)->Apply(by_median)->Unit(benchmark::kMicrosecond);
BENCHMARK(idle_context)->Apply(by_median)->Unit(benchmark::kMicrosecond);

}  // namespace
