#include "backends/cpu/inspection.h"

#include <cmath>
#include <set>

namespace gradfuse::detail::cpu {

Inspection::Inspection(const Graph& graph, std::span<const Tensor> inputs,
                       std::span<const int64_t> sizes, const PlanOptions& options)
    : graph_(graph),
      inputs_(inputs),
      layouts_(layouts_of(graph, inputs)),
      values_(sizes.begin(), sizes.end()),
      scheduled_(graph, {.layouts = layouts_.views, .steady = graph.steady}, options),
      plan_(Plan(scheduled_, layouts_.symbols)) {
  layout_key(inputs, values_);
  sizes_ = Substitution(layouts_.symbols, Shape(values_.begin(), values_.end()));
}

Inspection::Values Inspection::values_left_by(size_t kernel, const LoadedPlan::Frame& frame) const {
  const Program& program = scheduled_.program;
  const Kernel& own = scheduled_.schedule.kernels[kernel];
  Values values;
  for (const NodeId id :
       nodes_left_by(scheduled_.lowered(graph_), program, scheduled_.schedule, own)) {
    const auto& [source, view] = program.values[id];
    const Op& op = program.ops[source];
    auto* data = static_cast<std::byte*>(frame.address(scheduled_.memory.places[source]));
    const auto strides = hints_of(sizes_(view.strides));
    values.emplace_back(
        scheduled_.original_nodes({&id, 1})[0],
        retained(make_borrowed({op.dtype, sizes_(view.sizes)},
                               data + hint(sizes_(view.offset * itemsize(op.dtype))),
                               {strides.begin(), strides.end()})));
  }
  return values;
}

Tensors Inspection::run(FunctionRef<void(const std::vector<NodeId>&, const Values&)> visit) const {
  const auto show = [&](size_t kernel, const LoadedPlan::Frame& frame) {
    const Schedule& schedule = scheduled_.schedule;
    visit(scheduled_.original_nodes(
              summarize(scheduled_.program, schedule, schedule.kernels[kernel]).nodes),
          values_left_by(kernel, frame));
  };
  const LoadedPlan::Observer observer = show;
  const LoadedPlan::Watch watch{&observer};
  Tensors outputs;
  plan_.run(inputs_, values_, outputs, &watch);
  return outputs;
}

std::vector<KernelRecord> Inspection::time_kernels() const {
  const std::vector<KernelSummary>& kernels = plan_.summaries();
  std::vector<Tally> best;
  for (int left = host_calls_in(graph_) == HostCalls::None ? 5 : 1; left > 0; --left) {
    std::vector<Tally> tallies(kernels.size());
    const LoadedPlan::Watch watch{.tallies = tallies.data()};
    Tensors outputs;
    plan_.run(inputs_, values_, outputs, &watch);
    if (best.empty()) best = tallies;
    for (size_t i = 0; i < best.size(); ++i)
      best[i] = std::ranges::min(best[i], tallies[i], {}, &Tally::seconds);
  }
  std::vector<KernelRecord> records;
  std::set<std::pair<const Graph*, NodeId>> counted;
  for (size_t i = 0; i < kernels.size(); ++i) {
    const auto& [nodes, computed, bytes, inside] = kernels[i];
    const Graph& graph = inside ? *inside->body : graph_;
    const Substitution sizes = inside ? Substitution(graph.symbols, sizes_(inside->sizes)) : sizes_;
    int64_t operations = 0;
    for (const NodeId id : inside ? inside->computed : computed) {
      if (counted.emplace(&graph, id).second) operations += count_operations(graph, id, sizes);
    }
    const int64_t launches = best[i].launches;
    records.push_back({nodes, operations_of(graph_, kernels[i]), operations * launches,
                       hint(sizes_(bytes)) * launches, best[i].seconds(), launches});
  }
  return records;
}

}  // namespace gradfuse::detail::cpu
