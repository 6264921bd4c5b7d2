#include "ops/primitives.h"

#include <gradfuse/ops/elementwise.h>
#include <gradfuse/ops/shape.h>

#include <algorithm>

#include "ir/view.h"
#include "ops/operands.h"
#include "runtime/dispatch/apply.h"
#include "runtime/dispatch/values.h"

namespace gradfuse::detail {

Tensor sliced(const Tensor& x, size_t axis, const Dim& start, const Dim& length) {
  return apply(Prim::Slice, {x}, attr::Slice{axis, start, length});
}

Tensor strided(const Tensor& x, size_t axis, const Dim& count, const Dim& step) {
  Shape shape = x.shape();
  shape[axis] = count;
  return with_shape(apply(Prim::Window, {x}, attr::Window{axis, count, 1, step, 1}), shape);
}

Tensor flipped(const Tensor& x, size_t axis) { return apply(Prim::Flip, {x}, attr::Along{axis}); }

Tensor transposed(const Tensor& x) { return transpose(x, -1, -2); }

Tensor along_axis(const Tensor& vector, const Shape& shape, size_t axis) {
  Shape column = shape[axis];
  column.resize(shape.size() - axis, 1);
  return broadcast_to(with_shape(vector, column), shape);
}

Tensor joined(std::span<const Tensor> parts, size_t axis) {
  if (parts.size() == 1) return apply(Prim::Alias, parts);
  Shape lengths;
  for (const Tensor& part : parts) lengths.push_back(part.shape()[axis]);
  return detail::apply(Prim::Concat, parts, attr::Concat{axis, lengths});
}

Tensor padded(const Tensor& x, size_t axis, const Dim& before, const Dim& after,
              const Number& value) {
  const auto border = [&](const Dim& width) {
    TensorType type = type_of(x);
    type.shape[axis] = width;
    return constant(type, value);
  };
  Tensors parts = {x};
  if (!is(before, 0)) parts.insert_at(0, border(before));
  if (!is(after, 0)) parts.push_back(border(after));
  return joined(parts, axis);
}

Tensor interleaved(const Tensor& a, const Tensor& b, size_t axis) {
  Shape apart = a.shape(), whole = a.shape();
  apart.insert_at(axis + 1, 1);
  whole[axis] *= 2;
  return with_shape(joined(std::array{with_shape(a, apart), with_shape(b, apart)}, axis + 1),
                    whole);
}

std::array<Tensor, 2> deinterleaved(const Tensor& x, size_t axis, const Dim& half) {
  Shape shape = x.shape();
  shape[axis] = half;
  Shape apart = shape;
  apart.insert_at(axis + 1, 2);
  const Tensor pairs = with_shape(x, apart);
  return {with_shape(sliced(pairs, axis + 1, 0, 1), shape),
          with_shape(sliced(pairs, axis + 1, 1, 1), shape)};
}

Tensor shifted(const Tensor& x, size_t axis, const Number& first) {
  return sliced(padded(x, axis, 1, 0, first), axis, 0, x.shape()[axis]);
}

Tensor with_slope_of(const Tensor& value, const Tensor& formula) {
  return apply(Prim::Reassigned, {broadcast_to(detach(value), formula.shape()), formula});
}

Tensor running_product(const Tensor& x, size_t axis) {
  // Adding a negative zero changes nothing, not even the sign of a zero.
  return apply(Prim::Recurrence, {x, constant(type_of(x), -0.0)}, attr::Along{axis});
}

Tensor diagonal_numbers(const Shape& shape) {
  const Shape matrix(shape.end() - 2, shape.end());
  return broadcast_to(positions_along(matrix, 1) - positions_along(matrix, 0), shape);
}

Tensor identity_like(const Tensor& matrices) {
  return cast(diagonal_numbers(matrices.shape()) == 0, matrices.dtype());
}

Tensor product_with_shared(const Tensor& a, const Tensor& b, size_t shared) {
  if (shared == 0) return transposed(product_with_shared(transposed(b), transposed(a), 1));
  const size_t rows = a.shape().size() - 2;
  Axes merged;
  Shape kept;
  for (size_t axis = 0; axis < rows; ++axis) {
    if (is(b.shape()[axis], 1))
      merged.push_back(static_cast<int64_t>(axis));
    else
      kept.push_back(b.shape()[axis]);
  }
  merged.push_back(static_cast<int64_t>(rows));
  merged.push_back(static_cast<int64_t>(rows) + 1);
  const Axes order = moved_last(rows + 2, merged);
  const Tensor left = std::ranges::is_sorted(order) ? a : permute(a, order);
  const auto matrices = [&](const Tensor& x, const Dim& height) {
    Shape shape = kept;
    shape.push_back(height);
    shape.push_back(x.shape().back());
    return with_shape(x, shape);
  };
  Shape shape = left.shape();
  const Dim height = product(std::span(shape).subspan(kept.size(), merged.size() - 1));
  shape.back() = b.shape().back();
  const Tensor result = with_shape(
      apply(Prim::Contract, {matrices(left, height), matrices(b, b.shape()[rows])}), shape);
  return std::ranges::is_sorted(order) ? result : permute(result, inverse(order));
}

Tensors lu_factors(const Tensor& matrices) {
  const Tensor values = detach(matrices);
  return apply_several(Prim::Lu, {&values, 1});
}

Tensor solve_upper(const Tensor& a, const Tensor& b) {
  const size_t rows = a.shape().size() - 2;
  return flipped(apply(Prim::SolveLower, {flipped(flipped(a, rows), rows + 1), flipped(b, rows)}),
                 rows);
}

Tensor checked(const Tensor& index, const Dim& bound, CheckRole role) {
  return apply(Prim::CheckIndex, {index}, attr::Check{role, bound});
}

Tensor unless_faulty(const Tensor& x, const Tensor& faults, CheckRole role) {
  return where(broadcast_to(checked(cast(faults, int64), 1, role) == 0, x.shape()), x, false);
}

Tensor if_in_range(const Tensor& x, const Tensor& holds, Range range) {
  return unless_faulty(x, where(holds, 0, static_cast<int64_t>(range)), CheckRole::Range);
}

namespace {

/// Whether `by_phases` suits. The alternative stores every window, which costs little only beside a
/// product over many channels.
bool has_few_phases(const Tensor& y, const Shape& taps, const attr::Convolve& form) {
  constexpr int64_t most_phases = 8, most_channels = 16;
  int64_t phases = 1;
  for (size_t i = 0; i < taps.size(); ++i) {
    if (form.dilations[i] != 1 || taps[i].is_symbolic() || hint(taps[i]) < form.strides[i])
      return false;
    phases *= form.strides[i];
  }
  return phases > 1 && phases <= most_phases && hint(y.shape()[2]) <= most_channels &&
         y.dim() + std::ssize(taps) < 16;
}

/// The elements of the result whose positions leave the same remainder by the stride come from the
/// same few taps. So each such *phase* is a convolution with no stride. The result has its groups
/// and channels last, and two axes for each of the image's from `axis` on, with the phase second.
Tensor by_phases(const Tensor& y, const Tensor& filters, const attr::Convolve& form, size_t axis) {
  const size_t rank = form.sizes.size();
  if (axis == rank) {
    attr::Convolve dense{form.dilations, form.dilations, {}};
    Shape spread = y.shape()[1];
    Axes order = 1;
    for (size_t i = 0; i < rank; ++i) {
      dense.sizes.push_back(divide_up(form.sizes[i], form.strides[i]));
      spread.push_back(dense.sizes[i]);
      spread.push_back(1);
      order.push_back(static_cast<int64_t>(3 + i));
    }
    for (const size_t last : {0U, 1U}) spread.push_back(filters.shape()[last]);
    for (const int64_t last : {0, 2}) order.push_back(last);
    return with_shape(permute(apply(Prim::Convolve, {y, filters}, dense), order), spread);
  }
  const size_t own = 3 + axis;
  const int64_t stride = form.strides[axis], taps = hint(filters.shape()[own]);
  Tensors phases;
  for (int64_t phase = 0; phase < stride; ++phase) {
    const Dim count = divide_up(taps - phase, stride), unused = divide_up(taps, stride) - count;
    const Tensor some = strided(sliced(filters, own, phase, taps - phase), own, count, stride);
    phases.push_back(by_phases(sliced(y, own, unused, y.shape()[own] - unused), flipped(some, own),
                               form, axis + 1));
  }
  return joined(phases, 2 + 2 * axis);
}

Tensor transposed_by_phases(Tensor y, const Tensor& weight, const attr::Convolve& form) {
  const size_t rank = form.sizes.size();
  Shape whole = y.shape()[1];
  Axes order = {std::ssize(form.sizes) + 1, 0, std::ssize(form.sizes) + 2};
  for (size_t i = 0; i < rank; ++i) {
    const Dim count = divide_up(form.sizes[i], form.strides[i]);
    y = padded(y, 3 + i, divide_up(weight.shape()[3 + i], form.strides[i]) - 1,
               count - y.shape()[3 + i]);
    whole.push_back(count * form.strides[i]);
    order.push_back(static_cast<int64_t>(1 + i));
  }
  for (const size_t last : {0U, 2U}) whole.push_back(weight.shape()[last]);
  Tensor image = permute(with_shape(by_phases(y, transpose(weight, 1, 2), form, 0), whole), order);
  for (size_t i = 0; i < rank; ++i) image = sliced(image, 3 + i, 0, form.sizes[i]);
  return image;
}

}  // namespace

Tensor convolve_transposed(const Tensor& y, const Tensor& weight, const attr::Convolve& form) {
  const auto& [strides, dilations, sizes] = form;
  const size_t rank = sizes.size();
  const Shape positions(y.shape().begin() + 3, y.shape().end());
  const Shape taps(weight.shape().begin() + 3, weight.shape().end());
  const bool dense = std::ranges::all_of(strides, [](int64_t stride) { return stride == 1; });
  // This is the convolution of a padded `y` with the mirrored weights, unless most of that would be
  // spent on zeros.
  if (dense && hint(product(taps)) <= hint(product(positions))) {
    Tensor image = y;
    Tensor filters = transpose(weight, 1, 2);
    for (size_t i = 0; i < rank; ++i) {
      image = padded(image, 3 + i, (taps[i] - 1) * dilations[i], sizes[i] - positions[i]);
      filters = flipped(filters, 3 + i);
    }
    return apply(Prim::Convolve, {image, filters}, form);
  }
  if (has_few_phases(y, taps, form)) return transposed_by_phases(y, weight, form);

  // Otherwise each position's window is a row of a product, and the windows add up.
  const Dim groups = y.shape()[0];
  const Dim batch = y.shape()[1];
  const Dim outputs = y.shape()[2];
  const Dim channels = weight.shape()[2];
  const Tensor rows = transposed(with_shape(y, {groups, batch, outputs, product(positions)}));
  Tensor windows = apply(
      Prim::Contract, {widened(with_shape(rows, {groups, batch * product(positions), outputs})),
                       widened(with_shape(weight, {groups, outputs, channels * product(taps)}))});
  Shape shape = {groups, batch};
  shape.append(positions.begin(), positions.end());
  shape.append(weight.shape().begin() + 2, weight.shape().end());
  Axes order = in_order(shape.size());
  std::rotate(order.begin() + 2, order.begin() + 2 + rank, order.begin() + 3 + rank);
  windows = permute(with_shape(windows, shape), order);
  for (size_t i = rank; i-- > 0;) {
    windows = apply(Prim::OverlapAdd, {windows},
                    attr::OverlapAdd{3 + i, sizes[i], strides[i], dilations[i]});
  }
  return cast(windows, y.dtype());
}

}  // namespace gradfuse::detail
