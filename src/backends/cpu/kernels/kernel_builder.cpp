#include "backends/cpu/kernels/kernel_builder.h"

#include <algorithm>

#include "backends/cpu/kernels/vector_axis.h"
#include "codegen/loop/conversions.h"
#include "codegen/math/elements.h"
#include "core/allocator.h"

namespace gradfuse::detail::cpu {

using namespace loop;
using enum Scalar;

namespace {

enum Parameter : uint8_t { Pointers, Sizes, Scratch, Begin, End };

/// A loop whose body costs at most this gets a separate body for its tail. Masking every vector
/// would slow so cheap a loop by a third or more.
constexpr int most_peeled_cost = 24;

/// The position of `item` in `list`, to which it is added if it is new.
template <class List, class Equal = std::equal_to<>>
size_t position_in(List& list, const typename List::value_type& item, Equal equal = {}) {
  size_t position = 0;
  while (position < list.size() && !equal(list[position], item)) ++position;
  if (position == list.size()) list.push_back(item);
  return position;
}

/// The axes, from that of the outermost loop to that of the innermost. Adding up an address in this
/// order lets the builder hoist the outer terms out of the inner loops.
std::vector<size_t> outermost_first(const Values& index) {
  std::vector<size_t> axes(index.size());
  for (size_t axis = 0; axis < axes.size(); ++axis) axes[axis] = axis;
  std::ranges::sort(axes, {}, [&](size_t axis) { return std::pair(index[axis].depth(), axis); });
  return axes;
}

}  // namespace

KernelBuilder::KernelBuilder(const KernelSource& source)
    : Builder({Pointer, Pointer, Pointer, I64, I64}), source_(source) {}

Value KernelBuilder::size(const Dim& size) {
  return size.is_symbolic() ? size_argument(size) : integer(hint(size));
}

Value KernelBuilder::size_argument(const Dim& size) {
  const auto equal = [](const Dim& a, const Dim& b) { return same(a, b); };
  return read(offset(argument(Sizes), position_in(code_.sizes, size, equal), I64), {I64});
}

Value KernelBuilder::pointer(PointerArgument argument) {
  const size_t position = position_in(code_.pointers, argument);
  return read(offset(this->argument(Pointers), position, Pointer), {Pointer});
}

Value KernelBuilder::memory(OpId op) { return pointer({PointerArgument::Kind::Memory, op}); }

Value KernelBuilder::routine(Function function) {
  const auto number = static_cast<uint32_t>(code_.routines.size());
  code_.routines.push_back(std::move(function));
  return pointer({PointerArgument::Kind::Routine, number});
}

void KernelBuilder::call_part(KernelCode part, Value begin) {
  const Value function = routine(std::move(part.function));
  emit(Opcode::Call, {},
       {function, offset(argument(Pointers), code_.pointers.size(), Pointer),
        offset(argument(Sizes), code_.sizes.size(), I64), argument(Scratch), begin, begin});
  code_.pointers.insert(code_.pointers.end(), part.pointers.begin(), part.pointers.end());
  code_.sizes.append(part.sizes.begin(), part.sizes.end());
}

Value KernelBuilder::first_task() { return argument(Begin); }

Value KernelBuilder::reserve_scratch(const Dim& bytes) {
  const Value start = offset(argument(Scratch), size(code_.scratch_bytes), I8);
  // The extra cache line keeps buffers of equal size from mapping to the same sets of the cache.
  code_.scratch_bytes =
      code_.scratch_bytes + round_up(bytes, Buffer::alignment) + Buffer::alignment;
  return start;
}

void KernelBuilder::for_each_task(const Shape& counts, FunctionRef<void(const Values&)> body) {
  code_.tasks = product(counts);
  Values index(counts.size(), integer(0));
  if (is(code_.tasks, 1)) return body(index);

  // The first task's index is found by division, and the others' by counting on from it.
  std::vector<size_t> axes;
  Values first;
  Value rest = argument(Begin);
  for (size_t axis = counts.size(); axis-- > 0;) {
    if (is(counts[axis], 1)) continue;
    axes.push_back(axis);
    first.push_back(rest % size(counts[axis]));
    rest = rest / size(counts[axis]);
  }
  fold(argument(Begin), argument(End), integer(1), first, [&](Value, Values digits) {
    for (size_t i = 0; i < axes.size(); ++i) index[axes[i]] = digits[i];
    body(index);
    Value carry = integer(1);
    for (size_t i = 0; i < axes.size(); ++i) {
      const Value next = digits[i] + carry;
      const Value wraps = equal(next, size(counts[axes[i]]));
      digits[i] = select(wraps, integer(0), next);
      carry = select(wraps, integer(1), integer(0));
    }
    return digits;
  });
}

Values KernelBuilder::fold_vectors(VectorRange range, Values values,
                                   FunctionRef<Values(Value, Value, const Values&)> body) {
  int total = 0;
  for (const OpId id : range.ops) total += cost(source_.program.ops[id]);
  const Value step = integer(range.lanes);
  if (total > 0 && total <= most_peeled_cost && hint(range.unit) >= int64_t{4} * range.lanes &&
      !divide_exactly(range.unit, range.lanes)) {
    const Value whole = range.end / step * step;
    values = fold(std::exchange(range.begin, whole), whole, step, values,
                  [&](Value index, const Values& so_far) { return body(index, {}, so_far); });
  }
  return fold(range.begin, range.end, step, values, [&](Value index, const Values& so_far) {
    return body(index, active_lanes(index, range.end, range.unit, range.lanes), so_far);
  });
}

Value KernelBuilder::address(Value base, DType dtype, const View& view, const Values& index) {
  Value result = offset(base, size(view.offset), memory_scalar(dtype));
  for (const size_t axis : outermost_first(index)) {
    result = offset(result, index[axis] * size(view.strides[axis]), memory_scalar(dtype));
  }
  return result;
}

Value KernelBuilder::active_lanes(Value index, Value end, const Dim& unit, int lanes) {
  if (divide_exactly(unit, lanes)) return {};
  return min(end - index, lanes);
}

Value KernelBuilder::lane_mask(const Position& at) {
  return at.active.builder->lane_index({I32, at.lanes}) < convert(at.active, I32);
}

View KernelBuilder::over_axes(const Op& op, const View& view) const {
  std::optional<View> result = source_.kernel.over_axes(op, view);
  if (!result) fail("internal error: the view {} does not fit its kernel", view);
  return std::move(*result);
}

/// Inactive lanes repeat the last active one, so every address is valid and gathers need no mask.
Value KernelBuilder::lane_offsets(const Dim& stride, const Position& at) {
  if (at.lanes == 1 || is(stride, 0)) return integer(0);
  const Value lane = lane_index({I64, at.lanes});
  return (at.active ? min(lane, at.active - 1) : lane) * size(stride);
}

/// One address if the lanes are adjacent or all the same, or else one for each.
Value KernelBuilder::lane_addresses(OpId op, const View& view, const Position& at, Value shift) {
  const DType dtype = source_.program.ops[op].dtype;
  const Scalar scalar = memory_scalar(dtype);
  const Value first = address(memory(op), dtype, view, at.index);
  if (!shift) shift = integer(0);
  if (at.lanes == 1 || (shift.type().lanes == 1 && is(view.strides[at.vector_axis], 1))) {
    return offset(first, shift, scalar);
  }
  return offset(first, lane_offsets(view.strides[at.vector_axis], at) + shift, scalar);
}

Value KernelBuilder::read_every_other(Value start, Type type, Value active) {
  if (active) {
    const Value both = read(start, {type.scalar, 2 * type.lanes}, active * 2 - 1);
    return shuffle({both}, type.lanes, [](int lane) { return 2 * lane; });
  }
  // The second vector ends with the last element that is wanted, since the next may not exist.
  const Value first = read(start, type),
              second = read(offset(start, type.lanes - 1, type.scalar), type);
  return shuffle({first, second}, type.lanes,
                 [&](int lane) { return 2 * lane + (2 * lane < type.lanes ? 0 : 1); });
}

Value KernelBuilder::load_elements(OpId op, const View& view, const Position& at, Value shift,
                                   bool changes) {
  const DType dtype = source_.program.ops[op].dtype;
  if (!shift && at.lanes > 1 && loads_pairs(view.strides[at.vector_axis], dtype, source_.target)) {
    return read_every_other(address(memory(op), dtype, view, at.index),
                            {memory_scalar(dtype), at.lanes}, at.active);
  }
  const Value from = lane_addresses(op, view, at, shift);
  const bool gathers = from.type().lanes > 1;
  const bool uniform = at.lanes == 1 || (!gathers && is(view.strides[at.vector_axis], 0));
  const Type type{memory_scalar(dtype), uniform ? 1 : at.lanes};
  const Value active = uniform || gathers ? Value() : at.active;
  return from_memory(changes ? load(from, type, active) : read(from, type, active), dtype,
                     source_.target);
}

void KernelBuilder::store_elements(OpId op, const View& view, const Position& at, Value value,
                                   Value shift) {
  const Value stored = to_memory(value, source_.program.ops[op].dtype, source_.target);
  store(lane_addresses(op, view, at, shift), broadcast(stored, at.lanes), at.active);
}

Value KernelBuilder::map(const Op& op, const Values& operands) const {
  return map(op.prim, source_.program.ops[op.reads.back().source].dtype, op.dtype, operands);
}

Value KernelBuilder::map(Prim prim, DType given, DType dtype, const Values& operands) const {
  return map_value(prim, given, dtype, operands, source_.target);
}

Value KernelBuilder::as_term(const Op& reduction, Value term, Scalar total) const {
  return widened_term(source_.program, reduction, term, total);
}

Value KernelBuilder::free_value(const Op& op) {
  if (op.kind == OpKind::Constant) return literal(*this, op.value, op.dtype);
  if (op.kind == OpKind::Size) return size(op.size);
  Values operands;
  for (const Read& read : op.reads)
    operands.push_back(free_value(source_.program.ops[read.source]));
  return map(op, operands);
}

Value KernelBuilder::first_position(const View& view, const Position& at) {
  Value position = size(view.offset);
  for (const size_t axis : outermost_first(at.index)) {
    position = position + at.index[axis] * size(view.strides[axis]);
  }
  return position;
}

Value KernelBuilder::operand(const Op& op, const Read& read, const Position& at) {
  const Op& source = source_.program.ops[read.source];
  if (source_.kernel.has(read.source)) return values_.at(read.source);
  if (!source.is_free()) return load_elements(read.source, over_axes(op, read.view), at);
  if (source.kind != OpKind::Index) return free_value(source);

  const View view = over_axes(op, read.view);
  const Value position = first_position(view, at);
  if (at.lanes == 1 || is(view.strides[at.vector_axis], 0)) return position;
  return position + lane_index({I64, at.lanes}) * size(view.strides[at.vector_axis]);
}

void KernelBuilder::prefetch(const Op& op, const Read& read, const Position& at, int64_t bytes) {
  const Op& source = source_.program.ops[read.source];
  const auto item = static_cast<int64_t>(itemsize(source.dtype));
  if (source.is_free() || source_.kernel.has(read.source) ||
      hint(product(without_repeats(read.view).sizes)) <= source_.target.caches.second / item)
    return;
  const View view = over_axes(op, read.view);
  if (!is(view.strides[at.vector_axis], 1)) return;
  const Value first = address(memory(read.source), source.dtype, view, at.index);
  for (int64_t line = 0; line < at.lanes * item; line += int64_t{Buffer::alignment})
    emit(Opcode::Prefetch, {}, {offset(first, integer(bytes + line), I8)});
}

void KernelBuilder::emit_op(OpId id, const Position& at) {
  const Op& op = source_.program.ops[id];
  if (op.kind == OpKind::Update) {
    const Value value = operand(op, op.reads[0], at);
    if (!emit_interleaved(id, value, at)) emit_update(op, value, at);
  } else if (op.kind == OpKind::Fetch) {
    const Value shift = operand(op, op.reads[1], at) * size(op.size);
    define(id, load_elements(op.reads[0].source, over_axes(op, op.reads[0].view), at, shift), at);
  } else if (op.kind == OpKind::Join) {
    define(id, join(op, at), at);
  } else {
    Values operands;
    for (const Read& read : op.reads) operands.push_back(operand(op, read, at));
    if (op.prim == Prim::CheckIndex) emit_check(id, operands[0], at);
    define(id, map(op, operands), at);
  }
}

void KernelBuilder::emit_check(OpId id, Value index, const Position& at) {
  Value bad = (index < 0) | (index >= size(source_.program.ops[id].size));
  if (index.type().lanes > 1 && at.active) bad = bad & lane_mask(at);
  emit(Opcode::StoreFirst, index.type(), {report(id), index, bad});
}

bool KernelBuilder::emit_interleaved(OpId id, Value value, const Position& at) {
  const std::optional<OpId> partner =
      at.lanes > 1 ? store_partner(source_, id, at.vector_axis) : std::nullopt;
  if (!partner) return false;
  const Op& op = source_.program.ops[id];
  values_[id] = broadcast(to_memory(value, op.dtype, source_.target), at.lanes);
  if (*partner > id) return true;
  const Read target = source_.program.ops[*partner].target.value_or(Read());
  const Value both = interleave(values_.at(*partner), values_[id]);
  store(address(memory(target.source), op.dtype, over_axes(op, target.view), at.index), both,
        at.active ? at.active * 2 : Value());
  return true;
}

void KernelBuilder::emit_update(const Op& op, Value value, const Position& at) {
  const Read target = op.target.value_or(Read());
  View view = over_axes(op, target.view);
  // With the offset as an argument, equal parts of a concatenation share their code.
  Value shift = size_argument(std::exchange(view.offset, 0));
  if (op.kind == OpKind::Update && op.reads.size() > 1)
    shift = shift + operand(op, op.reads[1], at) * size(op.size);
  if (op.kind == OpKind::Update && op.prim == Prim::Add) {
    value = load_elements(target.source, view, at, shift, /*changes=*/true) + value;
  }
  store_elements(target.source, view, at, value, shift);
}

void KernelBuilder::define(OpId id, Value value, const Position& at) {
  values_[id] = value;
  if (!source_.stored[id]) return;
  const Op& op = source_.program.ops[id];
  const View view = op.column_axes > 0 ? View::row_major(source_.kernel.rows)
                                       : over_axes(op, View::row_major(op.space));
  store_elements(id, view, at, value);
}

int KernelBuilder::cost(const Op& op) {
  return op.kind == OpKind::Map ? info(op.prim).cost : info(Prim::Sum).cost;
}

KernelCode KernelBuilder::finish_kernel(const Dim& work) {
  code_.function = finish();
  code_.work = work;
  return std::move(code_);
}

}  // namespace gradfuse::detail::cpu
