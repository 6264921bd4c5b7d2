#include <algorithm>
#include <chrono>
#include <thread>

#include "bench.h"

namespace {

#if defined(__AVX512F__)
constexpr size_t lanes = 16;
constexpr size_t chains = 24;
#elif defined(__AVX__)
constexpr size_t lanes = 8;
constexpr size_t chains = 12;
#elif defined(__aarch64__)
constexpr size_t lanes = 4;
constexpr size_t chains = 24;
#else
constexpr size_t lanes = 4;
constexpr size_t chains = 12;
#endif

constexpr int64_t turns = 4'000'000;

using Vector __attribute__((vector_size(lanes * sizeof(float)))) = float;

/// Enough independent chains to keep every unit busy, all in registers.
template <size_t... Chain>
void multiply_and_add(std::index_sequence<Chain...>) {
  // With DoNotOptimize, GCC 12 drops the value, and what is left on the stack may be subnormal.
  const volatile float seed = 1e-6F;
  const Vector factor = Vector{} + seed;
  [&](auto... sum) {
    for (int64_t turn = 0; turn < turns; ++turn) ((sum += sum * factor), ...);
    benchmark::DoNotOptimize((sum[0] + ...) + (sum[lanes - 1] + ...));
  }((factor + static_cast<float>(Chain))...);
}

}  // namespace

double measure_peak_flops(int threads) {
  double best = 0;
  for (int attempt = 0; attempt < 5; ++attempt) {
    const auto start = std::chrono::steady_clock::now();
    std::vector<std::jthread> workers(static_cast<size_t>(threads));
    for (std::jthread& worker : workers) {
      worker = std::jthread([] { multiply_and_add(std::make_index_sequence<chains>()); });
    }
    workers.clear();
    const std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - start;
    best = std::max(best, 2.0 * lanes * chains * turns * threads / seconds.count());
  }
  return best;
}
