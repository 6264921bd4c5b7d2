#include "sparse/dependence.h"

#include <algorithm>

#include "autodiff/rules/rules.h"

namespace gradfuse::detail {
namespace {

size_t count_of(std::span<const Dim> shape) { return static_cast<size_t>(hint(product(shape))); }

/// Calls `visit` with the offset of each element of a view, in row-major order.
void for_each_place(const View& given, const auto& visit) {
  const View view = coalesced(given);
  const size_t count = count_of(view.sizes);
  const size_t outer = view.sizes.empty() ? 0 : view.sizes.size() - 1;
  const int64_t length = view.sizes.empty() ? 1 : hint(view.sizes.back());
  const int64_t stride = view.sizes.empty() ? 0 : hint(view.strides.back());
  std::array<int64_t, 2 * max_rank> index{};
  int64_t start = hint(view.offset);
  for (size_t done = 0; done < count; done += static_cast<size_t>(length)) {
    for (int64_t i = 0; i < length; ++i) visit(start + i * stride);
    for (size_t axis = outer; axis-- > 0;) {
      start += hint(view.strides[axis]);
      if (++index[axis] < hint(view.sizes[axis])) break;
      start -= hint(view.strides[axis]) * std::exchange(index[axis], 0);
    }
  }
}

Dependence expanded(const Dependence& x, const Shape& shape) {
  return x.viewed(Prim::Expand, attr::NewShape{shape});
}

Dependence in_shape(const Dependence& x, const Shape& shape) {
  return x.viewed(Prim::Reshape, attr::NewShape{shape});
}

Dependence mapped(const Dependence& a, const Dependence& b, const auto& combine) {
  if (a.uniform() && b.uniform()) return {a.shape(), combine(a.at(0), b.at(0))};
  std::vector<SetId> found = a.elements();
  auto next = found.begin();
  for_each_place(b.view(), [&](int64_t place) {
    *next = combine(*next, b.at(place));
    ++next;
  });
  return {a.shape(), std::move(found)};
}

/// The same sets, but no element is known to be zero.
Dependence never_zero(const Dependence& x, ColumnSets& sets) {
  return joined_elements(x, {x.shape(), independent}, sets);
}

Dependence of_elementwise(const Graph& graph, const Node& node, std::span<Dependence> in,
                          const Tensor& condition, ColumnSets& sets) {
  if (node.prim == Prim::Where && condition.defined()) {
    const std::vector<uint8_t> holds = condition.to_vector<uint8_t>();
    if (holds.empty()) return in[1];
    // A list keeps `mapped` from taking all elements alike.
    size_t next = 0;
    return mapped({in[1].shape(), in[1].elements()}, in[2],
                  [&](SetId a, SetId b) { return holds[next++] != 0 ? a : b; });
  }
  if (node.prim == Prim::Where) return joined_elements(in[1], in[2], sets);
  const Linear linear = rules_of(node.prim).linear;
  if (linear == Linear::InEach || linear == Linear::InFirst) {
    // A constant factor may be a user's number, on whose value no pattern should depend.
    for (size_t i = 0; i < 2; ++i) {
      if (graph[node.operands[i]].prim == Prim::Constant) in[i] = {in[i].shape(), independent};
    }
    return mapped(in[0], in[1], [&](SetId a, SetId b) {
      return a == always_zero || (b == always_zero && linear == Linear::InEach) ? always_zero
                                                                                : sets.join(a, b);
    });
  }
  const Dependence all = in.size() == 1 ? in[0] : joined_elements(in[0], in[1], sets);
  return linear == Linear::InAllTogether ? all : never_zero(all, sets);
}

/// What a product of matrices takes from `a`, given where `b` is zero.
Dependence through_left_factor(const Dependence& a, const Dependence& b, const Shape& shape,
                               ColumnSets& sets) {
  if (a.uniform() && a.at(0) <= independent) return {shape, independent};
  const size_t rank = shape.size();
  bool has_zeros = false;
  for_each_place(without_repeats(b.view()),
                 [&](int64_t place) { has_zeros = has_zeros || b.at(place) == always_zero; });
  if (!has_zeros) return expanded(joined_along(a, {std::ssize(shape) - 1}, sets), shape);

  const size_t rows = count_of({&shape[rank - 2], 1}), columns = count_of({&shape[rank - 1], 1});
  const size_t depth = count_of({&a.shape().back(), 1});
  const std::vector<SetId> left = a.elements(), right = b.elements();
  std::vector<SetId> found(count_of(shape));
  std::vector<size_t> terms;
  for (size_t matrix = 0; matrix * rows * columns < found.size(); ++matrix) {
    for (size_t column = 0; column < columns; ++column, terms.clear()) {
      for (size_t k = 0; k < depth; ++k) {
        if (right[(matrix * depth + k) * columns + column] != always_zero) terms.push_back(k);
      }
      for (size_t row = matrix * rows; row < (matrix + 1) * rows; ++row) {
        for (const size_t k : terms) sets.add(left[row * depth + k]);
        found[row * columns + column] = sets.take();
      }
    }
  }
  return {shape, std::move(found)};
}

Dependence flipped_matrices(const Dependence& x) {
  const auto rank = std::ssize(x.shape());
  return x.viewed(Prim::Permute, attr::Permute{moved_last(x.shape().size(), {rank - 1, rank - 2})});
}

Dependence of_product(const Dependence& a, const Dependence& b, const Shape& shape,
                      ColumnSets& sets) {
  const Shape other = flipped_matrices({shape, independent}).shape();
  return joined_elements(
      through_left_factor(a, b, shape, sets),
      flipped_matrices(through_left_factor(flipped_matrices(b), flipped_matrices(a), other, sets)),
      sets);
}

Dependence of_convolution(const attr::Convolve& form, const Dependence& image,
                          const Dependence& filters, const Shape& shape, ColumnSets& sets) {
  Dependence windows = joined_along(image, {2}, sets);
  Axes of_filter = {2};
  for (size_t i = 0; i < form.sizes.size(); ++i) {
    Shape next = windows.shape();
    next[3 + i] = form.sizes[i];
    const attr::Window window{3 + i, form.sizes[i], filters.shape()[3 + i], form.strides[i],
                              form.dilations[i]};
    windows = in_shape(
        joined_along(windows.viewed(Prim::Window, window), {std::ssize(shape)}, sets), next);
    of_filter.push_back(static_cast<int64_t>(3 + i));
  }
  Shape by_channel = windows.shape();
  std::fill(by_channel.begin() + 1, by_channel.end(), 1);
  by_channel[2] = shape[2];
  return joined_elements(
      expanded(windows, shape),
      expanded(in_shape(joined_along(filters, of_filter, sets), by_channel), shape), sets);
}

/// For each index, the offset in `table` that it picks, or -1 if it is out of range.
std::vector<int64_t> picked_places(const View& table, size_t axis, const Tensor& index) {
  std::vector<int64_t> places = index.to_vector<int64_t>();
  View starts = table;
  starts.sizes = index.shape();
  starts.strides[axis] = 0;
  const int64_t length = hint(table.sizes[axis]), stride = hint(table.strides[axis]);
  auto next = places.begin();
  for_each_place(starts, [&](int64_t start) {
    *next = *next >= 0 && *next < length ? start + *next * stride : -1;
    ++next;
  });
  return places;
}

/// Joins each of `terms` to the element of `table` at its place.
void add_at(std::vector<SetId>& table, const std::vector<int64_t>& places,
            const std::vector<SetId>& terms, ColumnSets& sets) {
  std::vector<std::pair<int64_t, SetId>> sorted;
  for (size_t i = 0; i < places.size(); ++i) {
    if (places[i] >= 0 && terms[i] != always_zero) sorted.emplace_back(places[i], terms[i]);
  }
  std::ranges::sort(sorted);
  for (auto term = sorted.begin(); term != sorted.end();) {
    const int64_t place = term->first;
    for (sets.add(table[static_cast<size_t>(place)]); term != sorted.end() && term->first == place;
         ++term)
      sets.add(term->second);
    table[static_cast<size_t>(place)] = sets.take();
  }
}

Dependence of_indexing(const Node& node, std::span<Dependence> in, const Tensor& index,
                       const Shape& shape, ColumnSets& sets) {
  const size_t axis = node.attributes().axis();
  const bool gathers = node.prim == Prim::Gather;
  if (!index.defined()) {
    const Dependence any =
        expanded(joined_along(in[gathers ? 0 : 2], {static_cast<int64_t>(axis)}, sets), shape);
    return gathers ? any : joined_elements(in[0], any, sets);
  }
  if (gathers) {
    std::vector<SetId> found;
    for (const int64_t place : picked_places(in[0].view(), axis, index))
      found.push_back(place < 0 ? independent : in[0].at(place));
    return {shape, std::move(found)};
  }
  const std::vector<int64_t> places = picked_places(View::row_major(shape), axis, index);
  const std::vector<SetId> updates = in[2].elements();
  std::vector<SetId> table = in[0].take_elements();
  if (node.prim == Prim::ScatterAdd) add_at(table, places, updates, sets);
  for (size_t i = 0; node.prim == Prim::Scatter && i < places.size(); ++i) {
    if (places[i] >= 0) table[static_cast<size_t>(places[i])] = updates[i];
  }
  return {shape, std::move(table)};
}

Dependence of_concatenation(size_t axis, std::span<Dependence> parts, const Shape& shape) {
  std::vector<SetId> found(count_of(shape));
  View target = View::row_major(shape);
  for (const Dependence& part : parts) {
    const std::vector<SetId> own = part.elements();
    auto next = own.begin();
    target.sizes = part.shape();
    for_each_place(target, [&](int64_t place) { found[static_cast<size_t>(place)] = *next++; });
    target.offset += target.strides[axis] * part.shape()[axis];
  }
  return {shape, std::move(found)};
}

Dependence of_overlap_add(const attr::OverlapAdd& at, const Dependence& windows, const Shape& shape,
                          ColumnSets& sets) {
  const attr::Window window{at.axis, windows.shape()[at.axis], windows.shape().back(), at.step,
                            at.dilation};
  std::vector<SetId> table(count_of(shape), always_zero);
  add_at(table,
         places_of(apply_view(View::row_major(shape), Prim::Window, window).value_or(View())),
         windows.elements(), sets);
  return {shape, std::move(table)};
}

/// Each element, joined to all before it along the axis.
Dependence running(const Dependence& x, size_t axis, ColumnSets& sets) {
  std::vector<SetId> found = x.elements();
  const size_t inner = count_of(std::span(x.shape()).subspan(axis + 1));
  const size_t block = count_of(std::span(x.shape()).subspan(axis));
  for (size_t i = 0; i < found.size(); ++i) {
    if (i % block >= inner) found[i] = sets.join(found[i], found[i - inner]);
  }
  return {x.shape(), std::move(found)};
}

/// Each matrix of a batch is taken to be dense, but right-hand sides stay apart.
Dependence of_factorization(Prim prim, std::span<Dependence> in, const Shape& shape,
                            ColumnSets& sets) {
  const auto rank = std::ssize(in[0].shape());
  Shape batch = shape;
  std::fill(batch.begin() + (rank - 2), batch.end(), 1);
  Dependence matrices = never_zero(
      expanded(in_shape(joined_along(in[0], {rank - 2, rank - 1}, sets), batch), shape), sets);
  if (prim != Prim::Solve && prim != Prim::SolveLower) return matrices;
  return joined_elements(matrices, expanded(joined_along(in[1], {rank - 2}, sets), shape), sets);
}

}  // namespace

Dependence::Dependence(const Shape& shape, std::vector<SetId> sets)
    : view_(View::row_major(shape)), sets_(std::make_shared<std::vector<SetId>>(std::move(sets))) {}

Dependence Dependence::with_view(View view) const {
  Dependence other = *this;
  other.view_ = std::move(view);
  return other;
}

Dependence Dependence::viewed(Prim prim, const Attributes& attributes) const {
  if (std::optional<View> view = apply_view(view_, prim, attributes))
    return with_view(std::move(*view));
  return Dependence(shape(), elements()).viewed(prim, attributes);
}

std::vector<SetId> Dependence::elements() const {
  std::vector<SetId> found(count_of(shape()), all_);
  auto next = found.begin();
  if (sets_) for_each_place(view_, [&](int64_t place) { *next++ = at(place); });
  return found;
}

std::vector<SetId> Dependence::take_elements() {
  const bool is_own =
      sets_.use_count() == 1 && is_sequential(view_) && sets_->size() == count_of(shape());
  return is_own ? std::move(*sets_) : elements();
}

Dependence joined_elements(const Dependence& a, const Dependence& b, ColumnSets& sets) {
  if (a.uniform() == always_zero) return b;
  if (b.uniform() == always_zero) return a;
  return mapped(a, b, [&](SetId x, SetId y) { return sets.join(x, y); });
}

Dependence joined_along(const Dependence& x, const Axes& axes, ColumnSets& sets) {
  Shape shape = x.shape();
  View view = x.view();
  size_t terms = 1;
  for (const int64_t each : axes) {
    const auto axis = static_cast<size_t>(each);
    if (is(view.strides[axis], 0) && !is(shape[axis], 0)) view.sizes[axis] = 1;
    terms *= static_cast<size_t>(hint(view.sizes[axis]));
    shape[axis] = 1;
  }
  if (terms == 0) return {shape, independent};
  if (terms == 1) return x.with_view(view);
  std::vector<SetId> found;
  size_t added = 0;
  for_each_place(permuted(view, moved_last(shape.size(), axes)), [&](int64_t place) {
    sets.add(x.at(place));
    if (++added < terms) return;
    found.push_back(sets.take());
    added = 0;
  });
  return {shape, std::move(found)};
}

SetId join_all(const Dependence& x, ColumnSets& sets) {
  for_each_place(without_repeats(x.view()), [&](int64_t place) { sets.add(x.at(place)); });
  return sets.take();
}

Dependence dependence_of(const Graph& graph, const Node& node, const TensorType& type,
                         std::span<Dependence> operands, const Tensor& selector, ColumnSets& sets) {
  const Shape& shape = type.shape;
  const Attributes& attributes = node.attributes();
  const auto is_independent = [](const Dependence& x) { return x.uniform() == independent; };
  if (count_of(shape) == 0 || std::ranges::all_of(operands, is_independent))
    return {shape, independent};
  if (is_elementwise(node.prim)) return of_elementwise(graph, node, operands, selector, sets);
  const Dependence& first = operands[0];
  using enum StructuredPrim;
  switch (static_cast<StructuredPrim>(node.prim)) {
    case Expand:
    case Permute:
    case Reshape:
    case Slice:
    case Flip:
    case Window: return first.viewed(node.prim, attributes);
    case Sum:
    case Max:
    case Min:
    case FirstMax:
    case Prod:
      return in_shape(joined_along(first, attributes.as<attr::Reduce>().axes, sets), shape);
    case Contract: return of_product(first, operands[1], shape, sets);
    case Convolve:
      return of_convolution(attributes.as<attr::Convolve>(), first, operands[1], shape, sets);
    case Gather:
    case ScatterAdd:
    case Scatter: return of_indexing(node, operands, selector, shape, sets);
    case Concat: return of_concatenation(attributes.axis(), operands, shape);
    case OverlapAdd: return of_overlap_add(attributes.as<attr::OverlapAdd>(), first, shape, sets);
    case CumSum: return running(first, attributes.axis(), sets);
    case Recurrence:
      return running(never_zero(joined_elements(first, operands[1], sets), sets), attributes.axis(),
                     sets);
    case Cholesky:
    case Lu:
    case Solve:
    case SolveLower:
    case LogDet: return of_factorization(node.prim, operands, shape, sets);
    // The caller treats the first seven itself.
    case Input:
    case Constant:
    case Size:
    case Iota:
    case ArgSort:
    case Call:
    case Result:
    case Alias:
    case Detach:
    case Reassigned:
    case Contiguous:
    case Barrier: break;
  }
  return first;
}

}  // namespace gradfuse::detail
