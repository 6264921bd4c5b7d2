#include "runtime/apply.h"

#include <algorithm>
#include <unordered_map>

#include "runtime/capture.h"
#include "runtime/eager.h"
#include "runtime/recorder.h"
#include "runtime/trace.h"

namespace gradfuse::detail {
namespace {

void require_real(std::span<const Tensor> operands) {
  for (const Tensor& operand : operands) {
    if (is_stand_in(operand)) raise_escaped(operand);
  }
}

bool has_symbols(const Shape& sizes) { return std::ranges::any_of(sizes, &Dim::is_symbolic); }

Tensors call_exactly(const RegionPointer& region, std::span<const Tensor> inputs,
                     const Shape& sizes) {
  Capture* capture = current_capture();
  Tensors results;
  if (capture) {
    results = capture->add_call(inputs, {.sizes = sizes, .callee = region});
  } else {
    require_real(inputs);
    region->executable().run(inputs, hints_of(sizes), results);
  }
  for_each_recorder([&](Recorder& recorder) {
    const Attributes attributes{.sizes = capture ? sizes : concrete(sizes), .callee = region};
    recorder.record(Prim::Call, inputs, attributes, results);
  });
  return results;
}

}  // namespace

Tensor apply(Prim prim, std::span<const Tensor> operands, const Attributes& attributes) {
  Tensor result;
  if (Capture* capture = current_capture()) {
    result = capture->add(prim, operands, attributes);
  } else if (has_symbols(attributes.sizes)) {
    // The function took these sizes from its stand-ins, and has gone on eagerly since.
    Attributes fixed = attributes;
    fixed.sizes = concrete(attributes.sizes);
    return apply(prim, operands, fixed);
  } else {
    require_real(operands);
    result = compute_eagerly(prim, operands, attributes);
  }
  for_each_recorder(
      [&](Recorder& recorder) { recorder.record(prim, operands, attributes, {&result, 1}); });
  return result;
}

Tensors call(const RegionPointer& region, std::span<const Tensor> inputs, const Shape& sizes) {
  std::vector<bool> active;
  const Recorder* follower = nullptr;
  for_each_recorder([&](const Recorder& recorder) {
    active.resize(inputs.size());
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (!recorder.follows(inputs[i])) continue;
      active[i] = true;
      follower = &recorder;
    }
  });
  if (!follower) return call_exactly(region, inputs, sizes);
  Tensors results = call_exactly(follower->prepare_call(region, active), inputs, sizes);
  results.resize(region->graph().outputs.size());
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
