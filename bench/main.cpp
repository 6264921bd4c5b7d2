#include <algorithm>
#include <iostream>
#include <string>

#include "bench.h"

namespace {

/// Of the figures over repetitions, shows the median alone.
class MedianReporter final : public benchmark::ConsoleReporter {
 public:
  MedianReporter() : ConsoleReporter(OO_None) {}

  void ReportRuns(const std::vector<Run>& runs) override {
    std::vector<Run> shown = runs;
    std::erase_if(shown, [](const Run& run) {
      return run.run_type == Run::RT_Aggregate && run.aggregate_name != "median";
    });
    for (Run& run : shown) {
      run.run_name.min_time = run.run_name.iterations = "";
      run.run_name.repetitions = run.run_name.time_type = "";
    }
    ConsoleReporter::ReportRuns(shown);
  }
};

}  // namespace

int main(int argc, char** argv) try {
  // These are how the benchmarks of a cold start run this program again.
  const std::string argument = argc == 2 ? argv[1] : "";
  const std::string value = argument.substr(argument.find('=') + 1);
  if (argument.starts_with("--first-step=")) {
    std::cout << time_first_step(value) << "\n";
    return 0;
  }
  if (argument.starts_with("--compile-scan=")) {
    std::cout << time_scan_compilation(std::stoll(value)) << "\n";
    return 0;
  }
  if (argument.starts_with("--compile-stack=")) {
    std::cout << time_stack_compilation(std::stoll(value)) << "\n";
    return 0;
  }
  if (argument.starts_with("--compile-graph=")) {
    const size_t comma = value.find(',');
    std::cout << time_graph_compilation(value.substr(0, comma), std::stoll(value.substr(comma + 1)))
              << "\n";
    return 0;
  }
  if (argument.starts_with("--refuse=")) {
    std::cout << time_refusal(value) << "\n";
    return 0;
  }
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 1;
  benchmark::AddCustomContext("gradfuse threads", std::to_string(gf::get_num_threads()));
  MedianReporter reporter;
  benchmark::RunSpecifiedBenchmarks(&reporter);
  benchmark::Shutdown();
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << "\n";
  return 1;
}
