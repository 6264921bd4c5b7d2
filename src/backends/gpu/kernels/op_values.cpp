#include "backends/gpu/kernels/op_values.h"

#include "codegen/math/elements.h"

namespace gradfuse::detail::gpu {

using namespace loop;

OpValues OpValues::at(const Values& column) const {
  OpValues inner = *this;
  inner.index_.insert(inner.index_.end(), column.begin(), column.end());
  return inner;
}

View OpValues::over_axes(const Op& own, const View& view) const {
  std::optional<View> result = builder_->source().kernel.over_axes(own, view);
  if (!result) fail("internal error: the view {} does not fit its kernel", view);
  return std::move(*result);
}

Value OpValues::operand(const Op& own, const Read& read) {
  const Op& source = op(read.source);
  if (source.kind == OpKind::Index) return builder_->position(over_axes(own, read.view), index_);
  if (source.is_free() || builder_->source().kernel.has(read.source)) return value(read.source);
  return builder_->load_element(builder_->address(read.source, over_axes(own, read.view), index_),
                                source.dtype);
}

Value OpValues::value(OpId id) {
  if (const auto found = known_.find(id); found != known_.end()) return found->second;
  const Value computed = compute(op(id));
  return known_[id] = computed;
}

Value OpValues::compute(const Op& own) {
  if (own.kind == OpKind::Constant) return literal(*builder_, own.value, own.dtype);
  if (own.kind == OpKind::Size) return builder_->size(own.size);
  if (own.kind == OpKind::Fetch) {
    const Read& table = own.reads[0];
    const Value start = builder_->address(table.source, over_axes(own, table.view), index_);
    const Value shift = operand(own, own.reads[1]) * builder_->size(own.size);
    return builder_->load_element(offset(start, shift, memory_scalar(own.dtype)), own.dtype);
  }
  Values operands;
  for (const Read& read : own.reads) operands.push_back(operand(own, read));
  return map_value(own.prim, op(own.reads.back().source).dtype, own.dtype, operands, gpu_target());
}

void OpValues::write_if(Value writes, FunctionRef<void()> write) const {
  if (writes)
    builder_->only_if(writes, write);
  else
    write();
}

void OpValues::run(OpId id, Value writes) {
  const Op& own = op(id);
  if (own.kind == OpKind::Update) {
    const Value given = operand(own, own.reads[0]);
    return write_if(writes, [&] { update(own, given); });
  }
  const Value result = value(id);
  if (own.has_check()) builder_->check(result, builder_->size(own.size), {own.role, own.origin});
  define(id, result, writes);
}

void OpValues::define(OpId id, Value value, Value writes) {
  known_[id] = value;
  const KernelSource& source = builder_->source();
  if (!source.stored[id]) return;
  const Op& own = op(id);
  const View view = own.column_axes > 0 ? View::row_major(source.kernel.rows)
                                        : over_axes(own, View::row_major(own.space));
  write_if(writes,
           [&] { builder_->store_element(builder_->address(id, view, index_), own.dtype, value); });
}

void OpValues::update(const Op& own, Value value) {
  const Read target = own.target.value_or(Read());
  View view = over_axes(own, target.view);
  // With the offset as an argument, equal parts of a concatenation share their code.
  Value shift = builder_->size_argument(std::exchange(view.offset, 0));
  const bool is_update = own.kind == OpKind::Update;
  if (is_update && own.reads.size() > 1)
    shift = shift + operand(own, own.reads[1]) * builder_->size(own.size);
  const DType dtype = op(target.source).dtype;
  const Value pointer =
      offset(builder_->address(target.source, view, index_), shift, memory_scalar(dtype));
  if (is_update && own.prim == Prim::Add)
    value = builder_->load_element(pointer, dtype, /*changes=*/true) + value;
  builder_->store_element(pointer, dtype, value);
}

}  // namespace gradfuse::detail::gpu
