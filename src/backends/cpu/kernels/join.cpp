#include "backends/cpu/kernels/kernel_builder.h"
#include "codegen/loop/conversions.h"

// Generates the loads for a `Join`, which reads a concatenation of two parts in place. If all the
// lanes of a vector are in the same part, it selects an address and loads once. Otherwise it loads
// each part under a mask and blends the two.

namespace gradfuse::detail::cpu {

using namespace loop;

Value KernelBuilder::join(const Op& op, const Position& at) {
  const auto stride_of = [&](const Read& read) {
    return at.lanes == 1 ? Dim(0) : over_axes(op, read.view).strides[at.vector_axis];
  };
  const auto is_free = [&](const Read& read) { return source_.program.ops[read.source].is_free(); };
  const auto address_of = [&](const Read& read) {
    return lane_addresses(read.source, over_axes(op, read.view), at, {});
  };
  const Read& a = op.reads[0];
  const Read& b = op.reads[1];
  const Scalar scalar = memory_scalar(op.dtype);
  const Value left = size(op.size) - first_position(over_axes(op, op.reads[2].view), at);
  const Dim step = stride_of(op.reads[2]);
  if (is(step, 0) && !is_free(a) && !is_free(b) && is(stride_of(a), 1) && is(stride_of(b), 1))
    return read(select(left > 0, address_of(a), address_of(b)), {scalar, at.lanes}, at.active);

  const auto load_part = [&](const Read& part, Value chosen) {
    if (is_free(part)) return operand(op, part, at);
    if (!is(stride_of(part), 0)) {
      const Value mask = broadcast(chosen, at.lanes);
      return read(address_of(part), {scalar, at.lanes}, at.active ? mask & lane_mask(at) : mask);
    }
    // If the lanes differ in their choice and not in their address, the part repeats one element.
    const Value from = address_of(part);
    return read(is(step, 0) ? select(chosen, from, memory(part.source)) : from, {scalar});
  };
  Value lane = convert(integer(0), Scalar::I32);
  if (!is(step, 0)) lane = lane_index({Scalar::I32, at.lanes}) * convert(size(step), Scalar::I32);
  const Value seam = convert(left, Scalar::I32);
  const Value first = load_part(a, lane < seam);
  return select(lane < seam, first, load_part(b, lane >= seam));
}

}  // namespace gradfuse::detail::cpu
