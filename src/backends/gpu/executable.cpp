#include "backends/gpu/executable.h"

#include <map>

#include "backends/gpu/passes.h"
#include "codegen/plan/input_layouts.h"
#include "core/gpu/placement.h"

namespace gradfuse::detail::gpu {
namespace {

Substitution sizes_in(const Frame& frame) {
  return {frame.plan.symbols, Shape(frame.sizes, frame.sizes + frame.plan.symbols.size())};
}

KernelSummary summary_of(const Plan& plan, const Step& step) {
  return summarize(plan.program, plan.schedule, plan.schedule.kernels[step.kernel]);
}

/// The nodes of the outermost plan that a step is a part of, and the names of the calls around it.
bool find_step(const Plan& plan, const Step& wanted, std::vector<NodeId>& nodes,
               std::string& path) {
  for (const Step& step : plan.steps) {
    const auto has_it = [&](const auto& body) { return find_step(*body, wanted, nodes, path); };
    if (&step != &wanted && std::ranges::none_of(step.bodies, has_it)) continue;
    nodes = summary_of(plan, step).nodes;
    if (&step != &wanted) path.insert(0, step.callee->name() + ": ");
    return true;
  }
  return false;
}

/// The names of its loops and branches, or else of all its operations.
std::vector<std::string> operations_in(const Graph& graph) {
  std::vector<NodeId> calls, all;
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (graph[id].prim == Prim::Call) calls.push_back(id);
    if (graph[id].prim != Prim::Input && graph[id].prim != Prim::Result) all.push_back(id);
  }
  return operations_of(graph, calls.empty() ? all : calls);
}

/// What one run of a step does.
KernelRecord describe_step(const Plan& outermost, const Frame& frame, const Step& step) {
  const Plan& plan = frame.plan;
  const KernelSummary summary = summary_of(plan, step);
  const Substitution sizes = sizes_in(frame);
  KernelRecord record{{}, operations_of(plan.graph, summary.nodes), 0, hint(sizes(summary.bytes))};
  for (const NodeId id : summary.computed)
    record.operations += count_operations(plan.graph, id, sizes);
  std::string path;
  if (const Subgraph* callee = plan.graph[summary.nodes[0]].callee()) {
    if (callee->control() && callee->host_calls() == HostCalls::None) path = "on the CPU: ";
    if (const auto* apart = dynamic_cast<const SetApart*>(callee)) {
      path = apart->name() + ": ";
      record.names = operations_in(apart->lanes() ? apart->lanes()->graph : apart->graph());
    }
  }
  find_step(outermost, step, record.nodes, path);
  if (record.names.empty()) record.names.emplace_back();
  record.names[0].insert(0, path);
  return record;
}

}  // namespace

GpuExecutable::GpuExecutable(const Graph& graph, const Backend& host)
    : graph_(optimize_for_gpu(graph, host)) {
  verify(graph_);
  counted_.add(sizeof *this + footprint(graph_));
}

void GpuExecutable::run(List inputs, Sizes sizes, Tensors& outputs) const {
  run_observed(inputs, sizes, outputs, {}, nullptr);
}

void GpuExecutable::run_over(List inputs, Sizes sizes, Tensors& outputs,
                             Donations donations) const {
  run_observed(inputs, sizes, outputs, donations, nullptr);
}

void GpuExecutable::run_observed(List inputs, Sizes sizes, Tensors& outputs, Donations donations,
                                 const Run::Observer* observer) const {
  const Device device = device_for(inputs);
  Run run(device, observer);
  Tensors own;
  for (const Tensor& input : inputs) own.push_back(placed(input, device));
  SymbolValues symbols(sizes.begin(), sizes.end());
  const std::shared_ptr<const Plan> plan = plans_.find_or_make(layout_key(own, symbols), [&] {
    const Layouts layouts = layouts_of(graph_, own);
    return std::make_shared<const Plan>(graph_, Inputs{.layouts = layouts.views}, layouts.symbols);
  });
  Frame frame(*plan, symbols, device);
  for (size_t i = 0; i < own.size(); ++i) frame.places[i] = state_of(own[i]).elements.data;
  bool overwrites = false;
  for (size_t i = 0; i < plan->output_shapes.size(); ++i) {
    const auto donation = std::ranges::find(donations, i, &Donation::output);
    if (donation != donations.end() && plan->overwriting.allows(*donation)) {
      overwrites = true;
      outputs.push_back(make_alias(own[donation->input]));
    } else {
      TensorType type{plan->program.outputs[i].type.dtype};
      for (const SizeTable::Slot slot : plan->output_shapes[i])
        type.shape.push_back(frame.sizes[slot]);
      outputs.push_back(allocate_on_gpu(device, std::move(type)));
    }
    frame.places[own.size() + i] = state_of(outputs.back()).elements.data;
  }
  // Loading a kernel can fail, which must not happen once an input has been written over.
  for (size_t i = 0; overwrites && i < plan->steps.size(); ++i) {
    for (const Modules& modules : plan->steps[i].modules) modules.kernel_on(device);
  }
  run.follow_to_end(frame, !overwrites);
}

std::vector<KernelRecord> GpuExecutable::measure(List inputs, Sizes sizes, Tensors& outputs) const {
  std::vector<KernelRecord> records;
  std::map<const Step*, std::pair<size_t, KernelRecord>> known;
  const auto count = [&](const Frame& frame, const Step& step, int64_t launches, double seconds) {
    if (!step.bodies.empty()) return;
    if (!known.contains(&step)) {
      KernelRecord once = describe_step(*frame.outermost, frame, step);
      records.push_back({once.nodes, once.names});
      known[&step] = {records.size() - 1, std::move(once)};
    }
    const auto& [position, once] = known.at(&step);
    records[position].operations += once.operations;
    records[position].bytes += once.bytes;
    records[position].launches += launches;
    records[position].seconds += seconds;
  };
  const Run::Observer observer = count;
  run_observed(inputs, sizes, outputs, {}, &observer);
  return records;
}

void GpuExecutable::run_timed(List inputs, Sizes sizes, Tensors& outputs,
                              std::vector<KernelTime>& kernels) const {
  double start = 0;
  for (const KernelRecord& record : measure(inputs, sizes, outputs))
    kernels.push_back(
        {comma_list(record.names), std::exchange(start, start + record.seconds), record.seconds});
}

std::optional<Profile> GpuExecutable::profile(List inputs, Sizes sizes) const {
  Tensors outputs;
  // A first run also finds out how much memory lanes need.
  if (host_calls_in(graph_) == HostCalls::None) run(inputs, sizes, outputs);
  return Profile{graph_, measure(inputs, sizes, outputs)};
}

Tensors GpuExecutable::inspect(
    List inputs, Sizes sizes,
    FunctionRef<void(const std::vector<NodeId>&, const NodeValues&)> visit) const {
  const Device device = device_for(inputs);
  const auto show = [&](const Frame& frame, const Step& step, int64_t, double) {
    const Plan& plan = frame.plan;
    if (&plan.graph != &graph_) return;
    const Substitution known = sizes_in(frame);
    NodeValues values;
    for (const NodeId id :
         nodes_left_by(graph_, plan.program, plan.schedule, plan.schedule.kernels[step.kernel])) {
      const auto& [source, view] = plan.program.values[id];
      const DType dtype = plan.program.ops[source].dtype;
      const auto strides = hints_of(known(view.strides));
      std::byte* data =
          frame.places[plan.memory.places[source]] + hint(known(view.offset * itemsize(dtype)));
      values.emplace_back(
          id, on_host(make_borrowed({dtype, known(view.sizes)}, data,
                                    {strides.begin(), strides.end()}, {.device = device})));
    }
    const DeviceScope none((Device()));
    visit(summary_of(plan, step).nodes, values);
  };
  const Run::Observer observer = show;
  Tensors outputs;
  run_observed(inputs, sizes, outputs, {}, &observer);
  return outputs;
}

CodeStats GpuExecutable::stats() const {
  CodeStats total;
  plans_.for_each([&](const Plan& plan) { total.include(plan.stats()); });
  return total;
}

}  // namespace gradfuse::detail::gpu
