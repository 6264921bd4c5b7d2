#include "runtime/dispatch/apply.h"

#include <algorithm>
#include <unordered_map>

#include "runtime/capture/capture.h"
#include "runtime/capture/functions.h"
#include "runtime/dispatch/eager.h"
#include "runtime/dispatch/operation.h"

namespace gradfuse::detail {
namespace {

void require_real(std::span<const Tensor> operands) {
  for (const Tensor& operand : operands) {
    if (is_tracer(operand)) raise_escaped(operand);
  }
}

/// Replaces symbolic sizes by their values. They can reach an eager operation when a function takes
/// sizes from its tracers and its capture then falls back.
Attributes with_fixed_sizes(const Attributes& attributes) {
  return with_each_size(attributes, [](const Dim& size) { return hint(size); });
}

/// Fills in the trace of a primitive or a call that is applied outside any public operation.
void describe_step(OpTrace& trace, Prim prim, std::span<const Tensor> operands,
                   const Attributes& attributes) {
  trace.name = info(prim).name;
  trace.inputs.assign(operands.begin(), operands.end());
  if (const auto* call = attributes.find<attr::Call>())
    trace.attributes["function"] = call->callee->name();
  const FlatAttributes flat = as_lists(attributes);
  if (!flat.integers.empty())
    trace.attributes["axes"] = Shape(flat.integers.begin(), flat.integers.end());
  if (!flat.sizes.empty()) trace.attributes["sizes"] = flat.sizes;
}

Tensors call_exactly(const RegionPointer& region, std::span<const Tensor> inputs,
                     const Shape& sizes, Donations donations = {}) {
  Capture* capture = current_capture();
  Tensors results;
  if (capture) {
    results = capture->add_several(Prim::Call, inputs, attr::Call{region, sizes});
  } else {
    require_real(inputs);
    execute(*region, inputs, hints_of(sizes), results, donations);
  }
  if (has_recorders()) {
    record_step(Prim::Call, inputs, attr::Call{region, capture ? sizes : concrete(sizes)}, results);
  } else {
    pass_on_marks(Prim::Call, inputs, results);
  }
  return results;
}

Tensor apply_primitive(Prim prim, std::span<const Tensor> operands, const Attributes& attributes) {
  Tensor result;
  if (Capture* capture = current_capture()) {
    result = capture->add(prim, operands, attributes);
  } else if (has_symbols(attributes)) {
    return apply_primitive(prim, operands, with_fixed_sizes(attributes));
  } else {
    require_real(operands);
    result = compute_eagerly(prim, operands, attributes);
  }
  record_step(prim, operands, attributes, {&result, 1});
  return result;
}

Tensors apply_for_results(Prim prim, std::span<const Tensor> operands,
                          const Attributes& attributes) {
  Tensors results;
  if (Capture* capture = current_capture()) {
    results = capture->add_several(prim, operands, attributes);
  } else if (has_symbols(attributes)) {
    return apply_for_results(prim, operands, with_fixed_sizes(attributes));
  } else {
    require_real(operands);
    results = compute_several(prim, operands, attributes);
  }
  record_step(prim, operands, attributes, results);
  return results;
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

Tensors replay_call(const attr::Call& at, std::span<const Tensor> operands) {
  // The passes that prepare a graph for a backend make callees that are no regions.
  const bool is_region = dynamic_cast<const Region*>(at.callee.get()) != nullptr;
  // A control runs only inside a graph.
  if (at.callee->control() && !(is_region && current_capture()))
    return call_control(control_of(at), operands);
  if (is_region) return call(region_of(at), operands, at.sizes);
  return at.callee->run(operands, hints_of(at.sizes));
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

Tensors apply_several(Prim prim, std::span<const Tensor> operands, const Attributes& attributes) {
  Tensors results;
  const auto describe = [&](OpTrace& trace) { describe_step(trace, prim, operands, attributes); };
  Operation::run(describe, Operation::Steps::Always, [&] {
    return std::span<const Tensor>(results = apply_for_results(prim, operands, attributes));
  });
  return results;
}

Tensors call(const RegionPointer& region, std::span<const Tensor> inputs, const Shape& sizes,
             Donations donations) {
  // A named composite is applied like a primitive: it saves nothing for a backward pass, and a
  // backend gets it as one node.
  if (region->composite()) return apply_several(Prim::Call, inputs, attr::Call{region, sizes});
  Tensors results;
  const auto describe = [&](OpTrace& trace) {
    describe_step(trace, Prim::Call, inputs, attr::Call{region});
  };
  Operation::run(describe, Operation::Steps::Always, [&] {
    results = donations.empty() && has_recorders() ? call_for_recorders(region, inputs, sizes)
                                                   : call_exactly(region, inputs, sizes, donations);
    return std::span<const Tensor>(results);
  });
  return results;
}

std::vector<Tensor> replay(const Graph& graph, std::vector<Tensor> known, NodeId first) {
  const AnonymousScope anonymous;
  std::unordered_map<NodeId, Tensors> results;
  for (NodeId id = first; id < graph.size(); ++id) {
    if (known[id].defined()) continue;
    const Node& node = graph[id];
    const OpScope op(node.origin);
    Tensors operands;
    for (const NodeId operand : node.operands) operands.push_back(known[operand]);
    if (node.prim == Prim::Call) {
      results[id] = replay_call(node.as<attr::Call>(), operands);
    } else if (node.prim == Prim::Result) {
      known[id] = results[node.operands[0]][node.as<attr::Result>().position];
    } else if (has_several_results(node.prim)) {
      results[id] = apply_several(node.prim, operands, node.attributes());
    } else {
      known[id] = apply(node.prim, operands, node.attributes());
    }
  }
  return known;
}

}  // namespace gradfuse::detail
