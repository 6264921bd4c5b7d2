#include "backends/cpu/executable.h"

#include <algorithm>

#include "backends/cpu/autotune.h"
#include "backends/cpu/inspection.h"
#include "backends/cpu/passes.h"
#include "codegen/plan/input_layouts.h"
#include "core/support/stopwatch.h"
#include "ir/passes.h"

namespace gradfuse::detail::cpu {

using List = std::span<const Tensor>;
using SymbolList = std::span<const int64_t>;

NativeExecutable::NativeExecutable(const Graph& graph, const NativeOptions& options)
    : graph_(optimize_for_cpu(graph)),
      options_(options),
      has_closed_call_(find_closed_callee(graph_) != nullptr) {
  verify(graph_);
  counted_.add(sizeof *this + footprint(graph_));
  // Values that take an eighth of the second cache or less need no strips, whatever their size.
  if (options.follows_sizes && !graph_.symbols.empty())
    scale_.emplace(graph_, host_target().caches.second / 8);
}

const NativeExecutable& NativeExecutable::for_sizes(SymbolList sizes) const {
  const int scale = scale_ ? scale_->of(sizes) : 0;
  if (scale == 0) return *this;
  return *other_scales_.find_or_make(scale, [&] {
    NativeOptions options = options_;
    options.follows_sizes = false;
    Graph graph = with_hints(graph_, sizes);
    graph.steady = graph_.steady;
    return std::make_shared<const NativeExecutable>(graph, options);
  });
}

template <class Use>
void NativeExecutable::with_plan(List inputs, SymbolList sizes, const Use& use) const {
  const auto contiguous = [](const Tensor& x) { return state_of(x).elements.contiguous; };
  if (std::ranges::all_of(inputs, contiguous)) {
    use(dense_plan(inputs, sizes), sizes);
    return;
  }
  SymbolValues values(sizes.begin(), sizes.end());
  const Key key = layout_key(inputs, values);
  use(*strided_plans_.find_or_make(key, [&] { return make_plan(inputs, sizes); }), values);
}

void NativeExecutable::run(List inputs, SymbolList sizes, Tensors& outputs) const {
  run_over(inputs, sizes, outputs, {});
}

void NativeExecutable::run_over(List inputs, SymbolList sizes, Tensors& outputs,
                                Donations donations) const {
  for_sizes(sizes).with_plan(inputs, sizes, [&](const LoadedPlan& plan, SymbolList symbols) {
    plan.run(inputs, symbols, outputs, nullptr, donations);
  });
}

void NativeExecutable::run_timed(List inputs, SymbolList sizes, Tensors& outputs,
                                 std::vector<KernelTime>& kernels) const {
  const Timer timer;
  const NativeExecutable& own = for_sizes(sizes);
  own.with_plan(inputs, sizes, [&](const LoadedPlan& plan, SymbolList symbols) {
    double start = timer.seconds();
    std::vector<Tally> tallies(plan.summaries().size());
    const LoadedPlan::Watch watch{.tallies = tallies.data()};
    plan.run(inputs, symbols, outputs, &watch);
    for (size_t i = 0; i < tallies.size(); ++i) {
      if (tallies[i].launches == 0) continue;
      kernels.push_back({comma_list(operations_of(own.graph_, plan.summaries()[i])), start,
                         tallies[i].seconds()});
      start += tallies[i].seconds();
    }
  });
}

CodeStats NativeExecutable::stats() const {
  CodeStats total;
  if (const LoadedPlan* plan = dense_plan_.peek()) total = plan->stats();
  strided_plans_.for_each([&](const LoadedPlan& plan) { total.include(plan.stats()); });
  other_scales_.for_each([&](const NativeExecutable& other) { total.include(other.stats()); });
  return total;
}

std::optional<Profile> NativeExecutable::profile(List inputs, SymbolList sizes) const {
  const NativeExecutable& own = for_sizes(sizes);
  return Profile{
      own.graph_,
      Inspection(own.graph_, inputs, sizes, own.options_for(inputs, sizes)).time_kernels()};
}

const LoadedPlan& NativeExecutable::dense_plan(List inputs, SymbolList sizes) const {
  return dense_plan_.get([&] { return make_plan(inputs, sizes); });
}

PlanOptions NativeExecutable::options_for(List inputs, SymbolList sizes) const {
  PlanOptions options{options_.threads, options_.keep_buffers};
  options.holds_results = !options_.is_eager;
  if (options_.autotune) options.choices = fastest_choices(graph_, inputs, sizes, options);
  return options;
}

std::shared_ptr<const LoadedPlan> NativeExecutable::make_plan(List inputs, SymbolList sizes) const {
  const Layouts layouts = layouts_of(graph_, inputs);
  return std::make_shared<const LoadedPlan>(
      Plan(ScheduledProgram(graph_, {.layouts = layouts.views, .steady = graph_.steady},
                            options_for(inputs, sizes)),
           layouts.symbols));
}

}  // namespace gradfuse::detail::cpu
