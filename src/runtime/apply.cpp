#include "runtime/apply.h"

#include <algorithm>
#include <unordered_map>

#include "runtime/capture.h"
#include "runtime/eager.h"
#include "runtime/operation.h"
#include "runtime/trace.h"

namespace gradfuse::detail {
namespace {

void require_real(std::span<const Tensor> operands) {
  for (const Tensor& operand : operands) {
    if (is_stand_in(operand)) raise_escaped(operand);
  }
}

bool has_symbols(const Shape& sizes) { return std::ranges::any_of(sizes, &Dim::is_symbolic); }

/// For a primitive or a call that is no part of a public operation.
void describe_step(OpTrace& trace, Prim prim, std::span<const Tensor> operands,
                   const Attributes& attributes) {
  trace.name = info(prim).name;
  trace.inputs.assign(operands.begin(), operands.end());
  if (attributes.callee) trace.attributes["function"] = attributes.callee->name();
  if (!attributes.axes.empty())
    trace.attributes["axes"] = Shape(attributes.axes.begin(), attributes.axes.end());
  if (!attributes.sizes.empty()) trace.attributes["sizes"] = attributes.sizes;
}

Tensors call_exactly(const RegionPointer& region, std::span<const Tensor> inputs,
                     const Shape& sizes, Handovers handovers = {}) {
  Capture* capture = current_capture();
  Tensors results;
  if (capture) {
    results = capture->add_call(inputs, {.sizes = sizes, .callee = region});
  } else {
    require_real(inputs);
    execute(*region, inputs, hints_of(sizes), results, handovers);
  }
  if (has_recorders()) {
    record_step(Prim::Call, inputs, {.sizes = capture ? sizes : concrete(sizes), .callee = region},
                results);
  } else {
    pass_on_marks(Prim::Call, inputs, results);
  }
  return results;
}

Tensor apply_primitive(Prim prim, std::span<const Tensor> operands, const Attributes& attributes) {
  Tensor result;
  if (Capture* capture = current_capture()) {
    result = capture->add(prim, operands, attributes);
  } else if (has_symbols(attributes.sizes)) {
    // The function took these sizes from its stand-ins, and has gone on eagerly since.
    Attributes fixed = attributes;
    fixed.sizes = concrete(attributes.sizes);
    return apply_primitive(prim, operands, fixed);
  } else {
    require_real(operands);
    result = compute_eagerly(prim, operands, attributes);
  }
  record_step(prim, operands, attributes, {&result, 1});
  return result;
}

Tensors call_for_recorders(const RegionPointer& region, std::span<const Tensor> inputs,
                           const Shape& sizes) {
  std::vector<bool> active;
  const Recorder* follower = nullptr;
  for_each_recorder([&](const Recorder& recorder) {
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (!recorder.follows(inputs[i])) continue;
      active.resize(inputs.size());
      active[i] = true;
      follower = &recorder;
    }
  });
  if (!follower) return call_exactly(region, inputs, sizes);
  Tensors results = call_exactly(follower->prepare_call(region, active), inputs, sizes);
  results.resize(region->graph().outputs.size());
  return results;
}

}  // namespace

Tensor apply(Prim prim, std::span<const Tensor> operands, const Attributes& attributes) {
  if (current_level().operation) return apply_primitive(prim, operands, attributes);
  Tensor result;
  const auto describe = [&](OpTrace& trace) { describe_step(trace, prim, operands, attributes); };
  Operation::run(describe, Operation::Steps::Always, [&] {
    result = apply_primitive(prim, operands, attributes);
    return std::span<const Tensor>(&result, 1);
  });
  return result;
}

Tensors call(const RegionPointer& region, std::span<const Tensor> inputs, const Shape& sizes,
             Handovers handovers) {
  Tensors results;
  const auto describe = [&](OpTrace& trace) {
    describe_step(trace, Prim::Call, inputs, {.callee = region});
  };
  Operation::run(describe, Operation::Steps::Always, [&] {
    results = handovers.empty() && has_recorders() ? call_for_recorders(region, inputs, sizes)
                                                   : call_exactly(region, inputs, sizes, handovers);
    return std::span<const Tensor>(results);
  });
  return results;
}

std::vector<Tensor> replay(const Graph& graph, std::vector<Tensor> known, NodeId first) {
  const AnonymousScope anonymous;
  std::unordered_map<NodeId, Tensors> results_of_call;
  for (NodeId id = first; id < graph.size(); ++id) {
    if (known[id].defined()) continue;
    const Node& node = graph[id];
    const OpScope op(node.origin);
    Tensors operands;
    for (const NodeId operand : node.operands) operands.push_back(known[operand]);
    if (node.prim == Prim::Call) {
      const Attributes& at = node.attributes();
      // A control runs only inside a graph.
      results_of_call[id] = at.callee->control() && !current_capture()
                                ? call_control(control_of(at), operands)
                                : call(region_of(at), operands, at.sizes);
    } else if (node.prim == Prim::Result) {
      known[id] = results_of_call[node.operands[0]][node.attributes().axis()];
    } else {
      known[id] = apply(node.prim, operands, node.attributes());
    }
  }
  return known;
}

}  // namespace gradfuse::detail
