#include <gradfuse/ops/elementwise.h>
#include <gradfuse/ops/indexing.h>
#include <gradfuse/ops/reductions.h>
#include <gradfuse/ops/shape.h>
#include <gradfuse/ops/sorting.h>

#include <algorithm>

#include "ir/view.h"
#include "ops/catalog/operation.h"
#include "ops/operands.h"
#include "ops/primitives.h"
#include "runtime/capture/capture.h"
#include "runtime/dispatch/apply.h"
#include "runtime/dispatch/values.h"
#include "runtime/isolation.h"

namespace gradfuse {

using namespace detail;

namespace {

const Tensor* mask_in(const Index& index) {
  const Tensor* tensor = std::get_if<Tensor>(&index);
  return tensor && tensor->dtype() == bool_ ? tensor : nullptr;
}

template <class Kind>
int64_t count_of(const std::vector<Index>& indices) {
  return std::ranges::count_if(
      indices, [](const Index& index) { return std::holds_alternative<Kind>(index); });
}

/// How many axes of `x` the entries name.
size_t axes_named(const Tensor& x, const std::vector<Index>& indices) {
  int64_t count = count_of<Dim>(indices) + count_of<Slice>(indices) + count_of<Tensor>(indices);
  for (const Index& index : indices) {
    if (const Tensor* mask = mask_in(index)) count += mask->dim() - 1;
  }
  if (count > x.dim())
    fail<IndexError>("can index at most the {} axes of {}, but got {}", x.dim(), type_of(x), count);
  if (count_of<Ellipsis>(indices) > 1)
    fail<IndexError>("takes at most one ellipsis, but got {}", count_of<Ellipsis>(indices));
  return static_cast<size_t>(count);
}

/// `place` is where the elements of `x` lie in some other tensor, and follows the slice.
Tensor take_slice(const Tensor& x, size_t axis, const Slice& slice, View& place) {
  if (slice.step == 0) fail<IndexError>("a slice's step must not be zero, but got 0");
  const Dim size = x.shape()[axis];
  const bool backward = slice.step < 0;
  // A bound as a distance from the end that the slice starts at.
  const auto distance = [&](const std::optional<Dim>& bound, const Dim& absent) {
    if (!bound) return absent;
    const Dim lowest = backward ? -1 : 0;
    const Dim inside = std::clamp(!is_symbol(*bound) && *bound < 0 ? *bound + size : *bound, lowest,
                                  size + lowest);
    return backward ? size - 1 - inside : inside;
  };
  const Dim start = distance(slice.start, 0);
  const Dim span = distance(slice.stop, size) - start;
  const Tensor ordered = backward ? flipped(x, axis) : x;
  if (!is_symbol(span) && span < 1) return sliced(ordered, axis, 0, 0);
  const Tensor range = sliced(ordered, axis, start, span);
  // No axis is this long, and larger steps could overflow a stride.
  const int64_t step = std::abs(std::clamp(slice.step, -(int64_t{1} << 40), int64_t{1} << 40));
  const Dim count = (span - 1) / step + 1;
  Dim& stride = place.strides[axis];
  place.offset += (backward ? size - 1 - start : start) * stride;
  if (!is(count, 1)) stride = stride * (backward ? -step : step);
  return step == 1 ? range : strided(range, axis, count, is(count, 1) ? 1 : step);
}

/// Applies the entries in turn. Views take effect at once, and tensors of indices in one gather.
class Subscripts {
 public:
  Subscripts(const Tensor& x, const std::vector<Index>& indices)
      : whole_(x),
        x_(x),
        place_(View::row_major(x.shape())),
        unnamed_(x.shape().size() - axes_named(x, indices)),
        gathers_(count_of<Tensor>(indices) > 0) {
    for (const Index& index : indices) {
      const size_t before = axes_.size();
      std::visit([&](const auto& entry) { take(entry); },
                 static_cast<const Index::variant&>(index));
      if (axes_.size() > before)
        apart_ = apart_ || interrupted_;
      else
        interrupted_ = before > 0;
    }
  }

  Tensor result() {
    if (!gathers_) return apply(Prim::Alias, {x_});
    broadcast(indices_);
    if (current_capture() && takes_little_of_a_view()) {
      const Tensor places = positions();
      return with_shape(index_select(flatten(whole_), 0, flatten(places)), places.shape());
    }
    Tensor flat = indices_[0];
    for (size_t i = 1; i < axes_.size(); ++i) flat = flat * x_.size(axes_[i]) + indices_[i];
    // As in NumPy, the indices' axes go first if other entries stand between them.
    const int64_t first = apart_ ? 0 : axes_[0];
    if (apart_) {
      Axes order = moved_last(x_.shape().size(), axes_);
      std::rotate(order.begin(), order.end() - axes_.size(), order.end());
      x_ = permute(x_, order);
    }
    const Tensor merged = flatten(x_, first, first + std::ssize(axes_) - 1);
    Shape shape(merged.shape().begin(), merged.shape().begin() + first);
    shape.append(flat.shape().begin(), flat.shape().end());
    shape.append(merged.shape().begin() + first + 1, merged.shape().end());
    check_shape(concrete(shape));
    return with_shape(index_select(merged, first, flatten(flat)), shape);
  }

  /// Where each element of the result is in the tensor, counted in row-major order. This costs
  /// only as much as the result is large.
  Tensor positions() {
    Tensor total;
    const auto add = [&](const Tensor& steps, const Dim& stride) {
      const Tensor term = is(stride, 1) ? steps : steps * stride;
      total = total.defined() ? total + term : term;
    };
    broadcast(indices_);
    Axes others = moved_last(x_.shape().size(), axes_);
    others.resize(others.size() - axes_.size());
    Shape shape;
    for (const int64_t axis : others) shape.push_back(x_.size(axis));
    // The indices' axes stand where `result` puts them.
    const auto first = static_cast<size_t>(apart_ || !gathers_ ? 0 : axes_[0]);
    const size_t added = gathers_ ? indices_[0].shape().size() : 0;
    for (size_t i = 0; i < added; ++i) shape.insert_at(first + i, indices_[0].shape()[i]);
    const auto placed = [&](const Tensor& x, size_t axis) {
      Shape sizes = x.shape();
      sizes.resize(shape.size() - axis, 1);
      return with_shape(x, sizes);
    };
    for (size_t i = 0; i < axes_.size(); ++i)
      add(placed(indices_[i], first), place_.strides[static_cast<size_t>(axes_[i])]);
    for (size_t i = 0; i < others.size(); ++i) {
      add(placed(positions_along(x_.size(others[i]), 0), i < first ? i : i + added),
          place_.strides[static_cast<size_t>(others[i])]);
    }
    if (!total.defined() || !is(place_.offset, 0)) add(constant({int64}, true), place_.offset);
    return broadcast_to(total, shape);
  }

 private:
  /// Such a lookup is better made in the whole tensor, to whose gradient it then adds a few
  /// elements. That of a slice would first be made in full, and axes that lie apart would be copied
  /// together.
  bool takes_little_of_a_view() const {
    constexpr int64_t least_slices_per_index = 16;
    int64_t slices = 1;
    for (const int64_t axis : axes_) slices *= hint(x_.size(axis));
    return (apart_ || !same(x_.numel(), whole_.numel())) &&
           hint(indices_[0].numel()) <= slices / least_slices_per_index;
  }

  void add_axis() {
    place_.strides.insert_at(static_cast<size_t>(axis_), 0);
    x_ = unsqueeze(x_, axis_);
  }

  void take(Ellipsis) { axis_ += static_cast<int64_t>(unnamed_); }
  void take(std::nullopt_t) {
    add_axis();
    ++axis_;
  }

  /// A slice of a whole axis adds no node. `x[:, 0]` and `x[:, 1]` are then slices of the same
  /// tensor, so `PartialGradients` can join their gradients in one concatenation.
  void take(const Slice& slice) {
    if (slice.start || slice.stop || slice.step != 1)
      x_ = take_slice(x_, static_cast<size_t>(axis_), slice, place_);
    ++axis_;
  }

  void take(const Dim& position) {
    const Dim size = x_.size(axis_);
    x_ = select(x_, axis_, position);
    place_.offset += wrap_position(position, size) * place_.strides[static_cast<size_t>(axis_)];
    place_.strides.erase_at(static_cast<size_t>(axis_));
    if (!gathers_) return;
    add_axis();
    gather_by(constant({int64}, false));
  }

  void take(const Tensor& index) {
    if (index.dtype() == bool_) return take_mask(index);
    const Tensor given = as_indices(index);
    const Dim size = x_.size(axis_);
    gather_by(checked(where(logical_and(given < 0, given >= -size), given + size, given), size,
                      CheckRole::Subscript));
  }

  void take_mask(const Tensor& mask) {
    const Shape covered(x_.shape().begin() + axis_, x_.shape().begin() + axis_ + mask.dim());
    if (mask.shape() != covered)
      fail<IndexError>("the mask must have the shape {}, but got {}", covered, type_of(mask));
    if (mask.dim() == 0)
      add_axis();
    else
      x_ = flatten(x_, axis_, axis_ + mask.dim() - 1);
    for (int64_t merged = 1; merged < mask.dim(); ++merged)
      place_.strides.erase_at(static_cast<size_t>(axis_));
    gather_by(positions_in(mask));
  }

  static Tensor positions_in(const Tensor& mask) {
    // A mask that a captured function closes over can be counted without ending the capture.
    std::optional<Isolation> eagerly;
    if (current_capture() && !is_tracer(mask) && !may_change(mask)) eagerly.emplace();
    // The k-th true element is scattered to place k, counting from 1. All the others go to place 0,
    // which is then dropped.
    const Tensor chosen = flatten(mask);
    const Dim count = sum(chosen).item<int64_t>();
    const Tensor places = where(chosen, cumsum(chosen, 0), 0);
    const Tensor positions =
        scatter(constant({int64, count + 1}, false), 0, places, positions_along(chosen.shape(), 0));
    return sliced(positions, 0, 1, count);
  }

  void gather_by(Tensor indices) {
    axes_.push_back(axis_++);
    indices_.push_back(std::move(indices));
  }

  Tensor whole_, x_;
  /// The strides and the offset of `x_` in the tensor that it started as.
  View place_;
  size_t unnamed_;
  bool gathers_;
  int64_t axis_ = 0;
  Axes axes_;
  Tensors indices_;
  bool interrupted_ = false;
  bool apart_ = false;
};

}  // namespace

Tensor Tensor::index(const std::vector<Index>& indices, Location where) const {
  return operation("index", {where, *this, indices},
                   [&] { return Subscripts(*this, indices).result(); });
}

Tensor Tensor::operator[](const TensorSubscript& indices) const {
  return index({indices.indices}, indices.where);
}

Tensor index_put(const Operand& x, const std::vector<Index>& indices, const Operand& values,
                 const IndexPutOptions& options) {
  return operation("index_put", {x, indices, values, options}, [&] {
    const Tensor base = x.tensor();
    // The trailing axes that no subscript names are flattened into rows. The subscripts then tell
    // which rows to write.
    const size_t named = axes_named(base, indices);
    const Dim* rest =
        count_of<Ellipsis>(indices) > 0 ? base.shape().end() : base.shape().begin() + named;
    const Shape leading(base.shape().begin(), rest);
    const Dim width = product({rest, base.shape().end()});
    const Tensor rows = Subscripts(constant({int64, leading}, false), indices).positions();

    Shape shape = rows.shape();
    shape.append(rest, base.shape().end());
    Tensor given = tensor_in(values) ? values.tensor() : cast_checked(values, base.dtype());
    while (given.shape().size() > shape.size() && is_one(given.size(0))) given = squeeze(given, 0);
    const Shape flat = {rows.numel(), width};
    const Tensor updates = with_shape(broadcast_checked("values", given, shape), flat);
    const auto put = options.accumulate ? scatter_add : scatter;
    return with_shape(
        put(with_shape(base, {product(leading), width}), 0, along_axis(rows, flat, 0), updates),
        base.shape());
  });
}

}  // namespace gradfuse
