#include "backends/native/inspection.h"

#include <map>
#include <set>

#include "core/stopwatch.h"

namespace gradfuse::detail::native {

Inspection::Inspection(const Graph& graph, std::span<const Tensor> inputs,
                       std::span<const int64_t> sizes, const PlanOptions& options)
    : graph_(graph),
      inputs_(inputs),
      layouts_(layouts_of(graph, inputs)),
      values_(sizes.begin(), sizes.end()),
      blueprint_(graph, layouts_.views, options),
      plan_(blueprint_, layouts_.symbols) {
  layout_key(inputs, values_);
  sizes_ = Substitution(layouts_.symbols, Shape(values_.begin(), values_.end()));
}

int64_t Inspection::bytes_of(const Kernel& kernel) const {
  const std::vector<Op>& ops = blueprint_.program.ops;
  std::map<OpId, int64_t> elements;
  const auto note = [&](const Read& read) {
    int64_t count = 1;
    for (size_t axis = 0; axis < read.view.sizes.size(); ++axis) {
      if (!is(read.view.strides[axis], 0)) count *= hint(sizes_(read.view.sizes[axis]));
    }
    elements[read.source] = std::max(elements[read.source], count);
  };
  for (const OpId id : kernel.ops) {
    for (const Read& read : ops[id].reads) {
      if (!kernel.has(read.source) && !ops[read.source].is_free()) note(read);
    }
    if (const std::optional<Read>& target = ops[id].target) {
      note(*target);
    } else if (blueprint_.schedule.stored[id] && ops[id].kind != OpKind::Flow) {
      elements[id] = hint(sizes_(ops[id].rows()));
    }
  }
  int64_t bytes = 0;
  for (const auto& [id, count] : elements)
    bytes += count * static_cast<int64_t>(itemsize(ops[id].dtype));
  return bytes;
}

Inspection::Values Inspection::values_left_by(size_t kernel, const Plan::Frame& frame) const {
  const Program& program = blueprint_.program;
  const Kernel& own = blueprint_.schedule.kernels[kernel];
  Values values;
  for (NodeId id = 0; id < graph_.size(); ++id) {
    const auto& [source, view] = program.values[id];
    const Op& op = program.ops[source];
    if (op.node != id || op.kind == OpKind::Flow || !blueprint_.schedule.stored[source] ||
        !own.has(op.kind == OpKind::Filled ? op.reads[0].source : source)) {
      continue;
    }
    auto* data = static_cast<std::byte*>(frame.address(blueprint_.memory.places[source]));
    const auto strides = hints_of(sizes_(view.strides));
    values.emplace_back(
        id, retained(make_borrowed({op.dtype, sizes_(view.sizes)},
                                   data + hint(sizes_(view.offset * itemsize(op.dtype))),
                                   {strides.begin(), strides.end()})));
  }
  return values;
}

Tensors Inspection::run(FunctionRef<void(const std::vector<NodeId>&, const Values&)> visit) const {
  const auto show = [&](size_t kernel, const Plan::Frame& frame) {
    visit(plan_.nodes_of(kernel), values_left_by(kernel, frame));
  };
  const Plan::Observer observer = show;
  Tensors outputs;
  plan_.run(inputs_, values_, outputs, &observer);
  return outputs;
}

std::vector<KernelRecord> Inspection::time_kernels() const {
  std::map<size_t, double> best;
  Timer timer;
  const auto lap = [&](size_t kernel, const Plan::Frame&) {
    const double seconds = timer.seconds();
    double& kept = best.try_emplace(kernel, seconds).first->second;
    kept = std::min(kept, seconds);
    timer = {};
  };
  const Plan::Observer observer = lap;
  for (int left = reach_of(graph_) == Reach::Nothing ? 5 : 1; left > 0; --left) {
    Tensors outputs;
    timer = {};
    plan_.run(inputs_, values_, outputs, &observer);
  }

  std::vector<KernelRecord> records;
  std::set<NodeId> counted;
  for (const auto& [position, seconds] : best) {
    const Kernel& kernel = blueprint_.schedule.kernels[position];
    KernelRecord record{plan_.nodes_of(position), 0, bytes_of(kernel), seconds};
    for (const OpId id : kernel.ops) {
      // A copy that serves a node does none of its arithmetic.
      const Op& op = blueprint_.program.ops[id];
      const bool copies =
          op.kind == OpKind::Transpose || (op.kind == OpKind::Map && op.prim == Prim::Alias);
      if (!copies && counted.insert(op.node).second)
        record.operations += count_operations(graph_, op.node, sizes_);
    }
    records.push_back(std::move(record));
  }
  return records;
}

}  // namespace gradfuse::detail::native
