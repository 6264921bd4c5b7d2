#include "backends/gpu/lanes/lane.h"
#include "codegen/math/elements.h"
#include "codegen/scalars/elements.h"
#include "core/number.h"
#include "ir/passes.h"
#include "ir/updates.h"

// Computes a node on small tensors, by way of the steps on scalars that the CPU's kernels use.

namespace gradfuse::detail::gpu {
namespace {

using namespace loop;

/// Turns values of the loop IR into steps, so that constants fold, and steps back into values.
class StepBridge {
 public:
  explicit StepBridge(Builder& builder) : builder_(builder) {}

  ScalarBuilder& steps() { return steps_; }

  SmallTensor take(const LaneTensor& tensor) {
    const DType dtype = tensor.type.dtype;
    SmallTensor small{tensor.type.shape, {}};
    for (const Value value : tensor.registers) {
      const std::optional<double> real = value.real_constant();
      const std::optional<int64_t> whole = value.constant();
      small.elements.push_back(
          real ? steps_.constant(dtype, *real)
          : whole
              ? steps_.constant(dtype, *whole)
              : steps_.add({.kind = ScalarStep::Kind::Load, .dtype = dtype, .position = value.id}));
    }
    return small;
  }

  Values give(std::span<const StepId> ids) {
    while (values_.size() < program_.steps.size())
      values_.push_back(emit(program_.steps[values_.size()]));
    Values found;
    for (const StepId id : ids) found.push_back(values_[id]);
    return found;
  }

 private:
  Value emit(const ScalarStep& step) {
    Values in;
    for (const StepId operand : step.operands) in.push_back(values_[operand]);
    switch (step.kind) {
      case ScalarStep::Kind::Constant: return literal(builder_, step.value, step.dtype);
      case ScalarStep::Kind::Load: return {&builder_, static_cast<uint32_t>(step.position)};
      case ScalarStep::Kind::MultiplyAdd: return multiply_add(in[0], in[1], in[2]);
      default:
        return map_value(step.prim, steps_.dtype_of(step.operands.back()), step.dtype, in,
                         gpu_target());
    }
  }

  Builder& builder_;
  ScalarProgram program_{1};
  ScalarBuilder steps_{program_};
  Values values_;
};

}  // namespace

std::vector<LaneTensor> compute_in_registers(Lane& lane, const Graph& graph, NodeId id,
                                             std::span<const LaneTensor> in) {
  const Node& node = graph[id];
  std::vector<LaneTensor> operands(in.begin(), in.end());
  if (info(node.prim).can_fail == CanFail::OnBadIndex) {
    const Dim& bound = in[0].type.shape[node.attributes().axis()];
    for (Value& index : is_safe_index(graph, node.operands[1], bound)
                            ? std::span<Value>()
                            : std::span(operands[1].registers))
      index = lane.checked(index, bound, {CheckRole::Index, node.origin});
  }
  StepBridge bridge(lane.builder());
  std::vector<SmallTensor> small;
  for (const LaneTensor& operand : operands) small.push_back(bridge.take(operand));
  if (info(node.prim).kind != PrimKind::Factorization)
    return {{node.type(),
             bridge.give(compute_elements(bridge.steps(), node, small, node.type().shape))}};

  if (can_raise(node)) {
    for (const Value first_zero : bridge.give(first_zero_pivots(bridge.steps(), small[2])))
      lane.checked(first_zero, 1, {CheckRole::Invertible, node.origin});
  }
  const Values all = bridge.give(factorize_elements(bridge.steps(), node, small));
  if (node.prim != Prim::Lu) return {{node.type(), all}};
  const Shape& shape = in[0].type.shape;
  const auto pivots = all.begin() + std::ssize(in[0].registers);
  return {{in[0].type, {all.begin(), pivots}},
          {{int64, Shape(shape.begin(), shape.end() - 1)}, {pivots, all.end()}}};
}

}  // namespace gradfuse::detail::gpu
