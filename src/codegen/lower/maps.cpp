#include <algorithm>

#include "codegen/lower/lowering.h"
#include "core/number.h"

// Lowers elementwise primitives, views and gathers. A map does no work along an axis on which all
// its operands repeat: `exp` of a row that is broadcast to a matrix is computed for one row.

namespace gradfuse::detail::codegen {
namespace {

/// `min(size, 1)` as a symbolic size. A size that is a single symbol is never zero.
Dim one_unless_empty(const Dim& size) {
  constexpr int64_t above_any_size = int64_t{1} << 48;
  return is_symbol(size) ? 1 : divide_up(size, above_any_size);
}

}  // namespace

bool Lowering::is_invariant(const Op& op) const {
  const auto is_fixed = [&](const Read& read) {
    return source(read).is_invariant && (is_loop_body_ || !has_symbols(read.view));
  };
  if (op.kind == OpKind::Nested || !std::ranges::all_of(op.reads, is_fixed)) return false;
  const bool is_written = op.kind == OpKind::Empty || op.target;
  if (is_loop_body_) return !is_written;
  if (!program_.keeps_work || op.size.is_symbolic() ||
      std::ranges::any_of(op.space, &Dim::is_symbolic))
    return false;
  if (op.is_free()) return true;
  return steadiness_[node_] == Steadiness::Value
             ? !op.target || source(*op.target).is_invariant
             : steadiness_[node_] == Steadiness::Weights && !is_written;
}

Read Lowering::add(Op op) {
  op.origin = origin_;
  op.node = node_;
  op.is_invariant = is_invariant(op);
  const size_t kept = op.space.size() - op.column_axes;
  const View view = View::row_major(Shape(op.space.begin(), op.space.begin() + kept));
  const OpId id = program_.add(std::move(op));
  const Op& added = program_.ops[id];
  memory_.emplace_back();
  memory_[program_.owner(id)].writer = id;
  for (const Read& read : added.reads) memory_[read.source].readers.push_back(id);
  if (added.target) program_.ops[added.target->source].is_overwritten = true;
  return {id, view};
}

Read Lowering::constant(const TensorType& type, const Number& value) {
  const Op op{
      .kind = OpKind::Constant, .dtype = type.dtype, .value = detail::convert(value, type.dtype)};
  return {add(op).source, View::repeating(type.shape)};
}

/// Adds a map, which skips the axes along which none of its operands changes.
Read Lowering::add_map(Op op) {
  const Shape full = op.reads[0].view.sizes;
  op.space = full;
  Axes skipped;
  for (size_t axis = 0; axis < full.size(); ++axis) {
    const auto repeats = [&](const Read& read) { return is(read.view.strides[axis], 0); };
    if (!std::ranges::all_of(op.reads, repeats)) continue;
    // If the axis is empty, the check must not run at all, or it could fail for an unused index.
    op.space[axis] = op.has_check() ? one_unless_empty(full[axis]) : 1;
    skipped.push_back(static_cast<int64_t>(axis));
  }
  for (Read& read : op.reads) read.view.sizes = op.space;
  op.free_cost = free_cost(op);
  Read result = add_in_memory_order(std::move(op));
  for (const int64_t axis : skipped) result.view.sizes[static_cast<size_t>(axis)] = 1;
  result.view = apply_view(result.view, Prim::Expand, attr::NewShape{full}).value_or(View());
  return result;
}

std::optional<int> Lowering::free_cost(const Op& map) const {
  if (map.prim == Prim::Alias || map.prim == Prim::CheckIndex) return std::nullopt;
  int cost = info(map.prim).cost;
  for (const Read& read : map.reads) {
    if (!source(read).is_free() || source(read).kind == OpKind::Index) return std::nullopt;
    cost += source(read).free_cost.value_or(0);
  }
  return cost <= policy_.most_free_cost ? std::optional(cost) : std::nullopt;
}

Read Lowering::map(Prim prim, DType dtype, Reads reads) {
  return add_map({OpKind::Map, dtype, {}, std::move(reads), prim});
}

Read Lowering::cast(const Read& read, DType dtype) {
  return source(read).dtype == dtype ? read : map(Prim::Cast, dtype, {read});
}

Read Lowering::in_memory(const Read& read) {
  return source(read).is_free() ? map(Prim::Alias, source(read).dtype, {read}) : read;
}

Read Lowering::check(const Read& index, const Dim& bound, CheckRole role) {
  return add_map({.kind = OpKind::Map,
                  .dtype = int64,
                  .reads = {index},
                  .prim = Prim::CheckIndex,
                  .size = bound,
                  .role = role});
}

Read Lowering::view(const Read& read, Prim prim, const Attributes& attributes) {
  for (Read from = read;; from = shared(copy_of(from))) {
    if (auto view = apply_view(from.view, prim, attributes)) return {from.source, *view};
  }
}

Read Lowering::checked_indices(const Read& index, const Dim& bound) {
  // A kernel that computed positions itself would also have some in its inactive lanes.
  return is_safe_index(graph_, graph_[node_].operands[1], bound)
             ? in_memory(index)
             : check(index, bound, CheckRole::Index);
}

Read Lowering::gather(const Read& from, const Read& index, size_t axis) {
  const Dim& bound = from.view.sizes[axis];
  const bool is_clamped = is_clamped_index(graph_, graph_[node_].operands[1], bound);
  const Read checked = is_clamped ? index : checked_indices(index, bound);
  Read start = in_memory(from);
  start.view.sizes = index.view.sizes;
  const Dim stride = std::exchange(start.view.strides[axis], 0);
  return add({.kind = OpKind::Fetch,
              .dtype = source(from).dtype,
              .space = index.view.sizes,
              .reads = {start, checked},
              .size = stride});
}

}  // namespace gradfuse::detail::codegen
