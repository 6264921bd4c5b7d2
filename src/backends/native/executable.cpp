#include "backends/native/executable.h"

#include <algorithm>

#include "backends/native/autotune.h"
#include "backends/native/inspection.h"
#include "backends/native/layouts.h"
#include "core/stopwatch.h"
#include "ir/passes.h"

namespace gradfuse::detail::native {

using List = std::span<const Tensor>;
using Sizes = std::span<const int64_t>;

NativeExecutable::NativeExecutable(const Graph& graph, const NativeOptions& options)
    : graph_(optimize(graph)), options_(options) {
  verify(graph_);
}

template <class Use>
void NativeExecutable::with_plan(List inputs, Sizes sizes, const Use& use) const {
  const auto contiguous = [](const Tensor& x) { return state_of(x).elements.contiguous; };
  if (std::ranges::all_of(inputs, contiguous)) {
    use(dense_plan(inputs, sizes), sizes);
    return;
  }
  SymbolValues values(sizes.begin(), sizes.end());
  const Key key = layout_key(inputs, values);
  use(*strided_plans_.find_or_make(key, [&] { return make_plan(inputs, sizes); }), values);
}

void NativeExecutable::run(List inputs, Sizes sizes, Tensors& outputs) const {
  with_plan(inputs, sizes,
            [&](const Plan& plan, Sizes symbols) { plan.run(inputs, symbols, outputs); });
}

void NativeExecutable::run_timed(List inputs, Sizes sizes, Tensors& outputs,
                                 std::vector<KernelTime>& kernels) const {
  const Timer timer;
  with_plan(inputs, sizes, [&](const Plan& plan, Sizes symbols) {
    double start = timer.seconds();
    std::vector<double> seconds(plan.summaries().size());
    const Plan::Watch watch{.seconds = seconds.data()};
    plan.run(inputs, symbols, outputs, &watch);
    for (size_t i = 0; i < seconds.size(); ++i) {
      kernels.push_back(
          {comma_list(operations_of(graph_, plan.summaries()[i].nodes)), start, seconds[i]});
      start += seconds[i];
    }
  });
}

CodeStats NativeExecutable::stats() const {
  CodeStats total;
  if (const Plan* plan = dense_plan_.peek()) total = plan->stats();
  strided_plans_.for_each([&](const Plan& plan) { total.include(plan.stats()); });
  return total;
}

std::optional<Profile> NativeExecutable::profile(List inputs, Sizes sizes) const {
  return Profile{graph_,
                 Inspection(graph_, inputs, sizes, options_for(inputs, sizes)).time_kernels()};
}

const Plan& NativeExecutable::dense_plan(List inputs, Sizes sizes) const {
  return dense_plan_.get([&] { return make_plan(inputs, sizes); });
}

PlanOptions NativeExecutable::options_for(List inputs, Sizes sizes) const {
  PlanOptions options{options_.threads, options_.keep_buffers};
  if (options_.autotune) options.choices = fastest_choices(graph_, inputs, sizes, options);
  return options;
}

std::shared_ptr<const Plan> NativeExecutable::make_plan(List inputs, Sizes sizes) const {
  const Layouts layouts = layouts_of(graph_, inputs);
  return std::make_shared<const Plan>(
      Blueprint(graph_, {layouts.views}, options_for(inputs, sizes)), layouts.symbols);
}

}  // namespace gradfuse::detail::native
