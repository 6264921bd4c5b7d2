#include <algorithm>
#include <cstdlib>

#include "backends/native/lowering.h"
#include "core/number.h"

namespace gradfuse::detail::native {
namespace {

constexpr int most_free_cost = 32;

/// Whether a copy is better done in squares, which are transposed in registers, than by gathers.
bool is_transposition(const View& view) {
  const View walk = coalesced(view);
  const Dim* unit =
      std::ranges::find_if(walk.strides, [](const Dim& stride) { return is(stride, 1); });
  if (unit == walk.strides.end() || is(walk.strides.back(), 0) || is(walk.strides.back(), 1))
    return false;
  const int64_t across = hint(walk.sizes[static_cast<size_t>(unit - walk.strides.begin())]);
  return std::min(across, hint(walk.sizes.back())) >= 8 && hint(product(walk.sizes)) >= 2048;
}

/// The first `rows` axes from the largest stride to the smallest, and then the others. There is no
/// such order if the view repeats itself along one of them.
std::optional<Axes> memory_order(const View& view, size_t rows) {
  Axes order = in_order(view.sizes.size());
  std::vector<std::pair<int64_t, int64_t>> long_axes;
  for (size_t axis = 0; axis < rows; ++axis) {
    if (is(view.sizes[axis], 1)) continue;
    if (is(view.strides[axis], 0)) return std::nullopt;
    long_axes.emplace_back(-std::abs(hint(view.strides[axis])), axis);
  }
  std::ranges::sort(long_axes);
  for (size_t axis = 0, next = 0; axis < rows; ++axis) {
    if (!is(view.sizes[axis], 1)) order[axis] = long_axes[next++].second;
  }
  return order;
}

}  // namespace

Read Lowering::add(Op op) {
  op.origin = origin_;
  op.node = node_;
  const size_t kept = op.space.size() - op.column_axes;
  const View view = View::row_major(Shape(op.space.begin(), op.space.begin() + kept));
  program_.ops.push_back(std::move(op));
  return {static_cast<OpId>(program_.ops.size() - 1), view};
}

Read Lowering::constant(const TensorType& type, const Number& value) {
  const Op op{.kind = OpKind::Constant, .dtype = type.dtype, .value = convert(value, type.dtype)};
  return {add(op).source, View::repeating(type.shape)};
}

Read Lowering::copy(const Read& read) {
  const bool transposes = !source(read).is_free() && is_transposition(read.view);
  return add(
      {transposes ? OpKind::Transpose : OpKind::Map, source(read).dtype, read.view.sizes, {read}});
}

Read Lowering::add_in_memory_order(Op op) {
  const size_t rows = op.space.size() - op.column_axes;
  std::optional<Axes> order;
  bool follows_work = false;
  for (const Read& read : op.reads) {
    const std::optional<Axes> own =
        source(read).is_free() ? std::nullopt : memory_order(read.view, rows);
    if (!own) continue;
    if (order && order != own) return add(std::move(op));
    order = own;
    follows_work = follows_work || source(read).needs_kernel();
  }
  // An input is reordered as it is read, since results are row-major in the end.
  if (!order || !follows_work) return add(std::move(op));

  for (Read& read : op.reads) read.view = permuted(read.view, *order);
  op.space = op.reads[0].view.sizes;
  Axes back;
  back.resize(rows);
  for (size_t axis = 0; axis < rows; ++axis)
    back[static_cast<size_t>((*order)[axis])] = static_cast<int64_t>(axis);
  return view(add(std::move(op)), Prim::Permute, {.axes = back});
}

/// Adds a map, which skips the axes along which none of its operands changes.
Read Lowering::add_map(Op op) {
  const Shape full = op.reads[0].view.sizes;
  op.space = full;
  for (size_t axis = 0; axis < full.size(); ++axis) {
    const auto repeats = [&](const Read& read) { return is(read.view.strides[axis], 0); };
    if (std::ranges::all_of(op.reads, repeats)) op.space[axis] = 1;
  }
  for (Read& read : op.reads) read.view.sizes = op.space;
  op.free_cost = free_cost(op);
  Read result = add_in_memory_order(std::move(op));
  result.view = apply_view(result.view, Prim::Expand, {.sizes = full}).value_or(View());
  return result;
}

std::optional<int> Lowering::free_cost(const Op& map) const {
  if (map.prim == Prim::Alias || map.prim == Prim::CheckIndex) return std::nullopt;
  int cost = info(map.prim).cost;
  for (const Read& read : map.reads) {
    if (!source(read).is_free() || source(read).kind == OpKind::Index) return std::nullopt;
    cost += source(read).free_cost.value_or(0);
  }
  return cost <= most_free_cost ? std::optional(cost) : std::nullopt;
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
  for (Read from = read;; from = copy(from)) {
    if (auto view = apply_view(from.view, prim, attributes)) return {from.source, *view};
  }
}

Read Lowering::gather(const Read& from, const Read& index, size_t axis) {
  const Read checked = check(index, from.view.sizes[axis], CheckRole::Index);
  Read start = in_memory(from);
  start.view.sizes = index.view.sizes;
  const Dim stride = std::exchange(start.view.strides[axis], 0);
  return add({.kind = OpKind::Fetch,
              .dtype = source(from).dtype,
              .space = index.view.sizes,
              .reads = {start, checked},
              .size = stride});
}

}  // namespace gradfuse::detail::native
