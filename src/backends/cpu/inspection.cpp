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
      scheduled_(graph, {layouts_.views}, options),
      plan_(Plan(scheduled_, layouts_.symbols)) {
  layout_key(inputs, values_);
  sizes_ = Substitution(layouts_.symbols, Shape(values_.begin(), values_.end()));
}

Inspection::Values Inspection::values_left_by(size_t kernel, const LoadedPlan::Frame& frame) const {
  const Program& program = scheduled_.program;
  const Kernel& own = scheduled_.schedule.kernels[kernel];
  Values values;
  for (NodeId id = 0; id < graph_.size(); ++id) {
    const auto& [source, view] = program.values[id];
    const Op& op = program.ops[source];
    if (op.node != id || has_several_results(graph_[id].prim) || op.kind == OpKind::Nested ||
        !scheduled_.schedule.stored[source] ||
        !own.has(op.kind == OpKind::Filled ? op.reads[0].source : source)) {
      continue;
    }
    auto* data = static_cast<std::byte*>(frame.address(scheduled_.memory.places[source]));
    const auto strides = hints_of(sizes_(view.strides));
    values.emplace_back(
        id, retained(make_borrowed({op.dtype, sizes_(view.sizes)},
                                   data + hint(sizes_(view.offset * itemsize(op.dtype))),
                                   {strides.begin(), strides.end()})));
  }
  return values;
}

Tensors Inspection::run(FunctionRef<void(const std::vector<NodeId>&, const Values&)> visit) const {
  const auto show = [&](size_t kernel, const LoadedPlan::Frame& frame) {
    const Schedule& schedule = scheduled_.schedule;
    visit(summarize(scheduled_.program, schedule, schedule.kernels[kernel]).nodes,
          values_left_by(kernel, frame));
  };
  const LoadedPlan::Observer observer = show;
  const LoadedPlan::Watch watch{&observer};
  Tensors outputs;
  plan_.run(inputs_, values_, outputs, &watch);
  return outputs;
}

std::vector<KernelRecord> Inspection::time_kernels() const {
  std::vector<KernelRecord> records;
  std::set<NodeId> counted;
  for (const KernelSummary& kernel : plan_.summaries()) {
    records.push_back({kernel.nodes, 0, hint(sizes_(kernel.bytes)), HUGE_VAL});
    for (const NodeId id : kernel.computed) {
      if (counted.insert(id).second)
        records.back().operations += count_operations(graph_, id, sizes_);
    }
  }
  for (int left = host_calls_in(graph_) == HostCalls::None ? 5 : 1; left > 0; --left) {
    std::vector<double> seconds(records.size());
    const LoadedPlan::Watch watch{.seconds = seconds.data()};
    Tensors outputs;
    plan_.run(inputs_, values_, outputs, &watch);
    for (size_t i = 0; i < records.size(); ++i)
      records[i].seconds = std::min(records[i].seconds, seconds[i]);
  }
  return records;
}

}  // namespace gradfuse::detail::cpu
