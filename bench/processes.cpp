// What only a fresh process with an empty kernel cache can show.

#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <filesystem>
#include <optional>

#include "bench.h"

namespace {

struct Finished {
  std::string output;
  double peak_mebibytes;
};

/// Nothing if the program fails.
std::optional<Finished> run_cold(const char* program, const char* argument) {
  std::string cache = std::filesystem::temp_directory_path() / "gradfuse-bench-XXXXXX";
  std::array<int, 2> ends{};
  if (!mkdtemp(cache.data()) || pipe(ends.data()) != 0) return std::nullopt;
  const pid_t child = fork();
  if (child == 0) {
    dup2(ends[1], STDOUT_FILENO);
    setenv("GRADFUSE_CACHE_DIR", cache.c_str(), 1);
    execl(program, program, argument, nullptr);
    _exit(1);
  }
  close(ends[1]);
  std::string output;
  for (char next = 0; read(ends[0], &next, 1) == 1;) output += next;
  close(ends[0]);
  int status = 1;
  rusage usage = {};
  if (child > 0) wait4(child, &status, 0, &usage);
  std::filesystem::remove_all(cache);
  if (status != 0) return std::nullopt;
  return Finished{output, static_cast<double>(usage.ru_maxrss) / 1024};
}

void cold(benchmark::State& state, const char* argument) {
  for ([[maybe_unused]] auto _ : state) {
    if (const std::optional<Finished> run = run_cold("/proc/self/exe", argument)) {
      state.SetIterationTime(std::stod(run->output));
    } else {
      state.SkipWithError("the child process failed");
    }
  }
}

void once_each(benchmark::internal::Benchmark* benchmark) {
  benchmark->UseManualTime()->Iterations(1)->Repetitions(9)->ReportAggregatesOnly();
  benchmark->Unit(benchmark::kMillisecond);
}

BENCHMARK_CAPTURE(cold, first_step_mlp, "--first-step=mlp")->Apply(once_each);
BENCHMARK_CAPTURE(cold, first_step_tiny_mlp, "--first-step=tiny_mlp")->Apply(once_each);

BENCHMARK_CAPTURE(cold, compile_scan_100, "--compile-scan=100")->Apply(once_each);
BENCHMARK_CAPTURE(cold, compile_scan_100000, "--compile-scan=100000")->Apply(once_each);
BENCHMARK_CAPTURE(cold, compile_stack_1, "--compile-stack=1")->Apply(once_each);
BENCHMARK_CAPTURE(cold, compile_stack_24, "--compile-stack=24")->Apply(once_each);

void ten_times_the_nodes(benchmark::State& state, const std::string& kind, int size) {
  const auto run = [&](int count) {
    return run_cold("/proc/self/exe",
                    ("--compile-graph=" + kind + "," + std::to_string(count)).c_str());
  };
  for ([[maybe_unused]] auto _ : state) {
    const std::optional<Finished> small = run(size);
    const std::optional<Finished> large = run(10 * size);
    if (small && large) {
      state.SetIterationTime(std::stod(large->output));
      state.counters["times_as_long"] = std::stod(large->output) / std::stod(small->output);
    } else {
      state.SkipWithError("a child process failed");
    }
  }
}

BENCHMARK_CAPTURE(ten_times_the_nodes, chain, "chain", 300)->Apply(once_each)->Repetitions(3);
BENCHMARK_CAPTURE(ten_times_the_nodes, layers, "layers", 100)->Apply(once_each)->Repetitions(3);
BENCHMARK_CAPTURE(ten_times_the_nodes, wide, "wide", 500)->Apply(once_each)->Repetitions(3);

BENCHMARK_CAPTURE(cold, refuse_chain, "--refuse=chain")->Apply(once_each);
BENCHMARK_CAPTURE(cold, refuse_layers, "--refuse=layers")->Apply(once_each);

#ifdef DEMO_PATH
void demo(benchmark::State& state) {
  for ([[maybe_unused]] auto _ : state) {
    if (const std::optional<Finished> run = run_cold(DEMO_PATH, nullptr)) {
      state.counters["peak_MiB"] = run->peak_mebibytes;
    } else {
      state.SkipWithError("the demo failed");
    }
  }
}

BENCHMARK(demo)->UseRealTime()->Iterations(1)->Unit(benchmark::kSecond);
#endif

}  // namespace
