#include <gradfuse/context/observers.h>
#include <gradfuse/ops/elementwise.h>
#include <gradfuse/ops/reductions.h>
#include <gradfuse/ops/shape.h>

#include <algorithm>

#include "autodiff/tape/foreign_operation.h"
#include "ir/passes.h"
#include "runtime/capture/functions.h"
#include "runtime/dispatch/operation.h"

namespace gradfuse {

using namespace detail;

namespace {

using List = std::span<const Tensor>;

bool has_nan(const Tensor& x) {
  return x.defined() && is_inexact(x.dtype()) && !is_meta(x) && any(isnan(x)).item<bool>();
}

bool any_nan(List tensors) { return std::ranges::any_of(tensors, has_nan); }

Origin source_in_call(const attr::Call& call, List inputs);

/// Finds the operation that made a NaN. It runs the graph node by node, and follows the NaNs in its
/// outputs back to where they began. A NaN that reaches no output, such as one in the unused side
/// of a `where`, is not reported.
Origin source_in_graph(const Graph& whole, List inputs) {
  const Graph graph = flatten_calls(whole, Keep::LoopsAndBranches);
  const std::vector<Tensor> values = node_values(graph, inputs);
  std::vector<bool> carries(graph.size());
  for (const NodeId output : graph.outputs) carries[output] = has_nan(values[output]);
  std::optional<NodeId> first;
  for (NodeId id = graph.size(); id-- > 0;) {
    if (!carries[id] || graph[id].prim == Prim::Input) continue;
    bool given = false;
    for (const NodeId operand : graph[id].operands) {
      if (graph[id].prim == Prim::Result || has_nan(values[operand]))
        carries[operand] = given = true;
    }
    if (!given) first = id;
  }
  if (!first) return {};
  const Node& node = graph[*first];
  if (node.prim != Prim::Call) return node.origin;
  Tensors operands;
  for (const NodeId operand : node.operands) operands.push_back(values[operand]);
  const Origin inner = source_in_call(node.as<attr::Call>(), operands);
  return inner.operation ? inner : node.origin;
}

Origin source_in_loop(const Control& loop, List inputs) {
  Tensors state(inputs.begin(), inputs.end());
  const bool scans = loop.kind == Control::Kind::Scan;
  const int64_t length = hint(loop.length);
  for (int64_t step = 0; scans ? step < length : state[loop.constants].item<bool>(); ++step) {
    for (size_t i = loop.constants + loop.carries; i < inputs.size(); ++i)
      state[i] = select(inputs[i], 0, loop.reverse ? length - 1 - step : step);
    const Tensors outputs = evaluate(loop.bodies[0], state);
    if (any_nan(outputs)) return source_in_graph(loop.bodies[0], state);
    std::copy_n(outputs.begin(), loop.carries, state.begin() + loop.constants);
  }
  return {};
}

/// The origin of a NaN inside a call. It is empty if the callee cannot be looked into, or if
/// running it again would repeat an effect.
Origin source_in_call(const attr::Call& call, List inputs) {
  const Subgraph& callee = *call.callee;
  if (callee.host_calls() == HostCalls::WithEffects ||
      dynamic_cast<const ForeignOperation*>(&callee))
    return {};
  if (!callee.control())
    return source_in_graph(with_sizes(callee.graph(), {callee.graph().symbols, call.sizes}),
                           inputs);
  const Control control = control_of(call);
  if (control.is_loop()) return source_in_loop(control, inputs);
  if (control.kind != Control::Kind::Cond) return {};
  return source_in_graph(control.bodies[inputs[0].item<bool>() ? 0 : 1], inputs);
}

NanReport report_of(const OpTrace& trace) {
  const bool backward = !trace.gradient_of.empty();
  NanReport report{backward ? std::string(trace.gradient_of) : trace.name, backward,
                   std::string(trace.file), trace.line};
  if (trace.name != info(Prim::Call).name || !trace.steps || trace.steps->list.empty())
    return report;
  const TraceSteps::Step& step = trace.steps->list.back();
  const Origin inner = source_in_call(step.attributes.as<attr::Call>(), step.operands);
  // The nodes inside an eager operation's gradient have no source line, so there the trace gives
  // the better report.
  if (inner.operation && (inner.where.line != 0 || !backward))
    return {inner.operation, inner.backward, inner.where.file, inner.where.line};
  if (!backward) report.operation = step.attributes.as<attr::Call>().callee->name();
  return report;
}

}  // namespace

std::string to_string(const NanReport& report) {
  const Place where(report.file.c_str(), static_cast<uint32_t>(report.line));
  return fmt::format("{} made a NaN{}", spell_operation(report.operation, report.backward),
                     where.line == 0 ? "" : fmt::format(" ({})", spell_location(where)));
}

void NanFinder::on_op_end(const OpTrace& trace) {
  if (first_ || !any_nan(trace.outputs) || any_nan(tensors_among(trace.inputs))) return;
  const std::string message = to_string(first_.emplace(report_of(trace)));
  if (options_.raises) throw Error(message);
  warn(message);
}

}  // namespace gradfuse
