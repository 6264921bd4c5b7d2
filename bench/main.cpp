#include <algorithm>
#include <iostream>
#include <string_view>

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
  constexpr std::string_view first_step = "--first-step=";
  if (argc == 2 && std::string_view(argv[1]).starts_with(first_step)) {
    std::cout << time_first_step(argv[1] + first_step.size()) << "\n";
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
