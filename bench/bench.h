#pragma once

#include <benchmark/benchmark.h>
#include <gradfuse/gradfuse.h>

#include <chrono>
#include <string>
#include <vector>

namespace gf = gradfuse;

/// Normal numbers, made on the host so that no kernel is compiled for them.
gf::Tensor normal(const gf::Shape& shape, double deviation = 1);

/// The most `float32` operations a second that `threads` threads can do.
double measure_peak_flops(int threads);

/// The seconds that the first step of a training workload takes in this process.
double time_first_step(const std::string& workload);

/// The seconds by which the first gradient of a loop takes longer than the second.
double time_scan_compilation(int64_t steps);

/// The same for a stack of transformer blocks that are nested regions.
double time_stack_compilation(int64_t blocks);

/// The same for the gradient of an unrolled `chain`, of `layers`, or of a `wide` concatenation.
double time_graph_compilation(const std::string& kind, int64_t size);

/// The seconds until the capture of such a gradient with no end is refused.
double time_refusal(const std::string& kind);

double seconds_of(const auto& action) {
  const auto start = std::chrono::steady_clock::now();
  action();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

/// Repeats a benchmark and reports the median of its wall-clock times.
inline void by_median(benchmark::internal::Benchmark* benchmark) {
  benchmark->UseRealTime()->MinTime(0.2)->Repetitions(9)->ReportAggregatesOnly();
}
