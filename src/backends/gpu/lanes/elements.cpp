#include "codegen/math/elements.h"

#include <algorithm>

#include "backends/gpu/lanes/lane.h"
#include "backends/gpu/lanes/suitability.h"
#include "codegen/math/formulas.h"
#include "ir/updates.h"

// Computes a node that has a tensor too large for registers, such as a scan's stack. The result is
// a way to get one element, so a chain of such nodes runs in the loop of whatever reads the last.

namespace gradfuse::detail::gpu {
namespace {

using namespace loop;

class LargeNode {
 public:
  LargeNode(Lane& lane, const Graph& graph, NodeId id, std::span<const LaneTensor> in)
      : lane_(&lane), graph_(&graph), node_(&graph[id]) {
    for (const LaneTensor& operand : in) operands_.push_back(lane.addressable(operand));
  }

  Value operator()(const Values& index) const {
    const Node& node = *node_;
    switch (info(node.prim).kind) {
      case PrimKind::Source: return source(index);
      case PrimKind::View: return operands_[0](viewed(index));
      case PrimKind::Reduction: return reduction(index);
      default: break;
    }
    if (node.prim == Prim::Contract) return product_at(index);
    if (node.prim == Prim::Concat) return part_at(index);
    if (node.prim == Prim::Gather) return gathered(index);
    Values values;
    for (const ElementAt& operand : operands_) values.push_back(operand(index));
    if (const auto* check = node.attributes().find<attr::Check>())
      return lane_->checked(values[0], check->bound, {check->role, node.origin});
    return map_value(node.prim, type_of(values.size() - 1).dtype, node.type().dtype, values,
                     gpu_target());
  }

 private:
  Builder& builder() const { return lane_->builder(); }
  const TensorType& type_of(size_t operand) const {
    return (*graph_)[node_->operands[operand]].type();
  }

  Value source(const Values& index) const {
    if (node_->prim == Prim::Iota) return index[0];
    if (node_->prim == Prim::Size) return lane_->size(node_->as<attr::Size>().size);
    return literal(builder(), node_->as<attr::Constant>().value, node_->type().dtype);
  }

  /// The index in the operand of a view.
  Values viewed(const Values& index) const {
    const Shape& from = type_of(0).shape;
    const Attributes& at = node_->attributes();
    if (node_->prim == Prim::Reshape)
      return lane_->coordinates(lane_->flat_position(node_->type().shape, index), from);
    Values own = index;
    if (node_->prim == Prim::Expand) {
      for (size_t axis = 0; axis < from.size(); ++axis) {
        if (is(from[axis], 1)) own[axis] = builder().integer(0);
      }
    } else if (const auto* order = at.find<attr::Permute>()) {
      for (size_t axis = 0; axis < from.size(); ++axis)
        own[static_cast<size_t>(order->axes[axis])] = index[axis];
    } else if (const auto* slice = at.find<attr::Slice>()) {
      own[slice->axis] = index[slice->axis] + lane_->size(slice->start);
    } else if (const auto* window = at.find<attr::Window>()) {
      own[window->axis] = index[window->axis] * lane_->size(window->step) +
                          index.back() * lane_->size(window->dilation);
      own.pop_back();
    } else {
      own[at.axis()] = lane_->size(from[at.axis()] - 1) - index[at.axis()];
    }
    return own;
  }

  Value fold_over(const Dim& count, Value first, FunctionRef<Value(Value, Value)> step) const {
    return builder().fold(
        builder().integer(0), lane_->size(count), builder().integer(1), {first},
        [&](Value i, const Values& total) { return Values{step(i, total[0])}; })[0];
  }

  Value reduction(const Values& index) const {
    const Prim prim = node_->prim == Prim::Sum    ? Prim::Add
                      : node_->prim == Prim::Prod ? Prim::Mul
                      : node_->prim == Prim::Min  ? Prim::Minimum
                                                  : Prim::Maximum;
    const DType dtype = node_->type().dtype;
    const Axes& axes = node_->as<attr::Reduce>().axes;
    Shape columns;
    for (const int64_t axis : axes) columns.push_back(type_of(0).shape[static_cast<size_t>(axis)]);
    const Value total = fold_over(
        product(columns), identity_of(builder(), prim, dtype), [&](Value i, Value so_far) {
          Values whole = index;
          const Values column = lane_->coordinates(i, columns);
          for (size_t j = 0; j < axes.size(); ++j) whole.insert(whole.begin() + axes[j], column[j]);
          return combine(prim, so_far, convert(operands_[0](whole), so_far.type().scalar), dtype);
        });
    return cast(total, dtype, gpu_target());
  }

  Value product_at(const Values& index) const {
    const Value zero = literal(builder(), false, node_->type().dtype);
    return fold_over(type_of(0).shape.back(), zero, [&](Value step, Value so_far) {
      Values left = index, right = index;
      left.back() = right[index.size() - 2] = step;
      const Value factor = operands_[0](left);
      return multiply_add(factor, operands_[1](right), so_far);
    });
  }

  /// Every part is read, at its nearest element.
  Value part_at(const Values& index) const {
    const auto& [axis, lengths] = node_->as<attr::Concat>();
    Value found;
    Dim start = 0;
    for (size_t i = 0; i < operands_.size(); start = start + lengths[i++]) {
      Values own = index;
      const Value within = index[axis] - lane_->size(start);
      own[axis] = min(max(within, 0), lane_->size(lengths[i] - 1));
      const Value value = operands_[i](own);
      found = found ? select(within >= 0, value, found) : value;
    }
    return found;
  }

  Value gathered(const Values& index) const {
    const size_t axis = node_->attributes().axis();
    const Dim& bound = type_of(0).shape[axis];
    Values own = index;
    own[axis] = operands_[1](index);
    if (!is_safe_index(*graph_, node_->operands[1], bound))
      own[axis] = lane_->checked(own[axis], bound, {CheckRole::Index, node_->origin});
    return operands_[0](own);
  }

  Lane* lane_;
  const Graph* graph_;
  const Node* node_;
  std::vector<ElementAt> operands_;
};

}  // namespace

std::vector<LaneTensor> compute_in_lane(Lane& lane, const Graph& graph, NodeId id,
                                        std::span<const LaneTensor> in, bool is_used_again) {
  const Node& node = graph[id];
  const PrimKind kind = info(node.prim).kind;
  if (kind == PrimKind::Identity || node.prim == Prim::Barrier) return {in[0]};
  const auto is_held = [](const LaneTensor& operand) { return !operand.registers.empty(); };
  // A small table that is in memory anyway is looked up there.
  const bool looks_up = node.prim == Prim::Gather && in[0].element;
  if (kind != PrimKind::Source && node.prim != Prim::CheckIndex && !looks_up &&
      fits_registers(node.type()) && std::ranges::all_of(in, is_held))
    return compute_in_registers(lane, graph, id, in);

  const LaneTensor lazy{node.type(), {}, LargeNode(lane, graph, id, in)};
  const bool is_free = kind == PrimKind::Source || kind == PrimKind::View;
  const bool waits =
      is_free || (!is_used_again && (kind == PrimKind::Elementwise || node.prim == Prim::Concat) &&
                  node.prim != Prim::CheckIndex);
  if (waits && !fits_registers(node.type())) return {lazy};
  LaneTensor result = lane.settled(lazy);
  if (is_free) result.element = lazy.element;
  return {result};
}

}  // namespace gradfuse::detail::gpu
