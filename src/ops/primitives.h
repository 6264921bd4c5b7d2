#pragma once

#include <span>

#include "core/number.h"
#include "core/tensor_state.h"
#include "ir/checks.h"
#include "ir/view.h"

/// Short spellings of primitives. They check nothing and compare no sizes, so composites and
/// derivative rules can use them.
namespace gradfuse::detail {

Tensor sliced(const Tensor& x, size_t axis, const Dim& start, const Dim& length);
/// `count` slices from the first one on, `step` apart.
Tensor strided(const Tensor& x, size_t axis, const Dim& count, const Dim& step);
Tensor flipped(const Tensor& x, size_t axis);
/// `x` with its last two axes swapped.
Tensor transposed(const Tensor& x);

/// A vector, repeated along all axes of `shape` but one.
Tensor along_axis(const Tensor& vector, const Shape& shape, size_t axis);

Tensor joined(std::span<const Tensor> parts, size_t axis);
Tensor padded(const Tensor& x, size_t axis, const Dim& before, const Dim& after,
              const Number& value = false);
/// The slices of `a` and of `b` in turns.
Tensor interleaved(const Tensor& a, const Tensor& b, size_t axis);
/// The reverse, for an axis with `2 * half` slices.
std::array<Tensor, 2> deinterleaved(const Tensor& x, size_t axis, const Dim& half);
/// Each slice moved one step on, with `first` in the first one.
Tensor shifted(const Tensor& x, size_t axis, const Number& first);

/// Gives the value of `value`, broadcast to the shape of `formula`, but the derivatives of
/// `formula`. A carefully computed result can so use the cheap gradient of a plain formula. Work
/// that serves only the value of `formula`, or only the derivatives of `value`, is dead code.
Tensor with_slope_of(const Tensor& value, const Tensor& formula);

Tensor running_product(const Tensor& x, size_t axis);

/// For each element of a batch of matrices, its column less its row.
Tensor diagonal_numbers(const Shape& shape);
Tensor identity_like(const Tensor& matrices);
/// The products of two batches of matrices, which have one rank. Operand number `shared` may have a
/// size of 1 along axes of the batch. Those axes of the other become further rows or columns, so
/// that neither the shared matrices nor their gradient is repeated along them.
Tensor product_with_shared(const Tensor& a, const Tensor& b, size_t shared);
/// The two results of `Prim::Lu`.
Tensors lu_factors(const Tensor& matrices);
/// The `x` of `a x = b`, for the upper triangle of `a`.
Tensor solve_upper(const Tensor& a, const Tensor& b);

/// Returns `index` through a check that raises unless each element is in [0, `bound`).
Tensor checked(const Tensor& index, const Dim& bound, CheckRole role);
/// Returns `x` through a check that raises unless every element of `faults` is zero. `faults` must
/// broadcast to `x`.
Tensor unless_faulty(const Tensor& x, const Tensor& faults, CheckRole role);

/// The same for an argument, with an error that names `range` unless all of `holds` is true.
Tensor if_in_range(const Tensor& x, const Tensor& holds, Range range);

/// The transpose of `Prim::Convolve` in its first operand, whose image has the sizes in `form`.
Tensor convolve_transposed(const Tensor& y, const Tensor& weight, const attr::Convolve& form);

}  // namespace gradfuse::detail
