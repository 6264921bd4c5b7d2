#include "backends/cpu/autotune.h"

#include <array>
#include <chrono>
#include <cmath>
#include <cstring>

#include "backends/cpu/run/loaded_plan.h"
#include "codegen/cache/code_cache.h"
#include "codegen/plan/input_layouts.h"
#include "ir/passes.h"

namespace gradfuse::detail::cpu {
namespace {

struct Alternative {
  const char* name;
  int64_t Choices::* choice;
  int64_t value;
};

constexpr std::array<Alternative, 8> alternatives = {{
    {"blocks_per_cache", &Choices::blocks_per_cache, 16},
    {"blocks_per_cache", &Choices::blocks_per_cache, 2},
    {"tasks_per_thread", &Choices::tasks_per_thread, 1},
    {"tasks_per_thread", &Choices::tasks_per_thread, 12},
    {"most_ops", &Choices::most_ops, 16},
    {"most_ops", &Choices::most_ops, 192},
    {"merge_window", &Choices::merge_window, 0},
    {"merge_window", &Choices::merge_window, 48},
}};

/// A smaller gain is likely to be noise.
constexpr double least_gain = 1.03;

/// The best time of each of two plans. They run alternately, since a machine's speed drifts. Each
/// runs at least 3 times, and then until 30 ms have passed or it has run 200 times.
std::array<double, 2> race(const std::array<const LoadedPlan*, 2>& plans,
                           std::span<const Tensor> inputs, std::span<const int64_t> values) {
  using Clock = std::chrono::steady_clock;
  std::array best = {HUGE_VAL, HUGE_VAL};
  const Clock::time_point end = Clock::now() + std::chrono::milliseconds(30);
  for (size_t turn = 0; turn < 6 || (turn < 400 && Clock::now() < end); ++turn) {
    Tensors outputs;
    const Clock::time_point start = Clock::now();
    plans[turn % 2]->run(inputs, values, outputs);
    best[turn % 2] =
        std::min(best[turn % 2], std::chrono::duration<double>(Clock::now() - start).count());
  }
  return best;
}

/// The key under which the disk cache keeps the best choices. Symbols have other names in another
/// process, so they are replaced by their sizes first.
std::string key_of(const Graph& graph, std::span<const Tensor> inputs,
                   std::span<const int64_t> sizes, int threads) {
  std::string text = fmt::format("{} threads, {} symbols\n", threads, sizes.size());
  for (const Tensor& input : inputs) {
    for (const int64_t stride : state_of(input).elements.strides)
      text += fmt::format("{} ", stride);
  }
  return "choices " +
         fingerprint(text + to_string(optimize(with_sizes(
                                graph, {graph.symbols, Shape(sizes.begin(), sizes.end())}))));
}

}  // namespace

Choices fastest_choices(const Graph& graph, std::span<const Tensor> inputs,
                        std::span<const int64_t> sizes, PlanOptions options) {
  if (host_calls_in(graph) != HostCalls::None) return options.choices;
  const std::string key = key_of(graph, inputs, sizes, options.usable_threads());
  if (const std::optional<std::string> known = find_note(key);
      known && known->size() == sizeof(Choices)) {
    std::memcpy(static_cast<void*>(&options.choices), known->data(), sizeof(Choices));
    return options.choices;
  }

  const Layouts layouts = layouts_of(graph, inputs);
  SymbolValues values(sizes.begin(), sizes.end());
  layout_key(inputs, values);
  const auto plan_for = [&](const PlanOptions& tried) {
    return std::make_unique<const LoadedPlan>(
        Plan(ScheduledProgram(graph, {.layouts = layouts.views, .steady = graph.steady}, tried),
             layouts.symbols));
  };
  std::unique_ptr<const LoadedPlan> leader = plan_for(options);
  for (const auto& [name, choice, value] : alternatives) {
    PlanOptions tried = options;
    tried.choices.*choice = value;
    std::unique_ptr<const LoadedPlan> plan = plan_for(tried);
    const auto [before, after] = race({leader.get(), plan.get()}, inputs, values);
    if (logs(LogTopic::Kernels))
      write_log(fmt::format("autotune: {} = {} takes {:.3g} s, against {:.3g} s", name, value,
                            after, before));
    if (after * least_gain > before) continue;
    options = tried;
    leader = std::move(plan);
  }
  store_note(key, {reinterpret_cast<const char*>(&options.choices), sizeof(Choices)});
  return options.choices;
}

}  // namespace gradfuse::detail::cpu
