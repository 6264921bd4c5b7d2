#include <gradfuse/ops/elementwise.h>
#include <gradfuse/ops/linear.h>
#include <gradfuse/ops/shape.h>

#include <array>

#include "ops/catalog/operation.h"
#include "ops/complex/functions.h"
#include "ops/operands.h"
#include "ops/primitives.h"
#include "runtime/dispatch/apply.h"
#include "runtime/dispatch/values.h"

namespace gradfuse {

using namespace detail;

namespace {

Shape batch_of(const Tensor& matrices) {
  return {matrices.shape().begin(), matrices.shape().end() - 2};
}

Shape followed_by(Shape shape, const Dim& rows, const Dim& columns) {
  shape.push_back(rows);
  shape.push_back(columns);
  return shape;
}

void require_factors(const Tensor& a, const Tensor& b) {
  if (a.dtype() != b.dtype() || a.dtype() == bool_) {
    fail<DTypeError>("needs numbers of one dtype, but got {} and {}", type_of(a), type_of(b));
  }
  if (a.dim() == 0 || b.dim() == 0) {
    fail<ShapeError>("needs tensors with axes, but got {} and {}", type_of(a), type_of(b));
  }
}

/// Both have two axes or more, and their inner sizes are equal.
std::optional<Tensor> multiply_matrices(const Tensor& a, const Tensor& b) {
  const Dim rows = a.size(-2);
  const Dim depth = a.size(-1);
  const Dim columns = b.size(-1);
  const std::optional<Shape> batch = broadcast_shapes(batch_of(a), batch_of(b));
  if (!batch) return std::nullopt;
  const Shape shape = followed_by(*batch, rows, columns);
  check_shape(concrete(shape));
  // With one matrix on the right, the batch is simply more rows.
  if (b.dim() == 2) {
    const Tensor left = with_shape(a, {product(*batch) * rows, depth});
    return with_shape(apply(Prim::Contract, {left, with_shape(b, {depth, columns})}), shape);
  }
  std::array factors = {broadcast_to(a, followed_by(*batch, rows, depth)),
                        broadcast_to(b, followed_by(*batch, depth, columns))};
  for (const size_t side : {1U, 0U}) {
    // Merging the batch may copy the other factor and the result. That pays if they are smaller
    // than the matrix that would be repeated.
    const Tensor& shared = side == 0 ? a : b;
    const auto own = double(hint(side == 0 ? rows : columns));
    const auto other = double(hint(side == 0 ? columns : rows));
    if (same(shared.numel(), factors[side].numel()) ||
        own * double(hint(depth)) <= other * (own + double(hint(depth))))
      continue;
    Shape sizes = factors[side].shape();
    for (size_t axis = 0, missing = sizes.size() - shared.shape().size(); axis < batch->size();
         ++axis) {
      if (axis < missing || is(shared.shape()[axis - missing], 1)) sizes[axis] = 1;
    }
    factors[side] = with_shape(shared, sizes);
    return apply(Prim::Contiguous, {product_with_shared(factors[0], factors[1], side)});
  }
  return detail::apply(Prim::Contract, factors);
}

}  // namespace

Tensor matmul(const Operand& a, const Operand& b) {
  return operation("matmul", {a, b}, [&] {
    const Tensor left = a.tensor();
    const Tensor right = b.tensor();
    require_factors(left, right);
    if (is_complex(left.dtype())) return complex_bilinear(left, right, matmul);
    if (left.size(-1) != right.size(right.dim() == 1 ? 0 : -2)) {
      fail<ShapeError>("the inner sizes must match, but got {} and {}", type_of(left),
                       type_of(right));
    }
    const std::optional<Tensor> product =
        multiply_matrices(left.dim() == 1 ? unsqueeze(left, 0) : left,
                          right.dim() == 1 ? unsqueeze(right, 1) : right);
    if (!product) {
      fail<ShapeError>("the leading axes must broadcast, but got {} and {}", type_of(left),
                       type_of(right));
    }
    Shape shape = product->shape();
    if (left.dim() == 1) shape.erase_at(shape.size() - 2);
    if (right.dim() == 1) shape.pop_back();
    return with_shape(*product, shape);
  });
}

Tensor linear(const Operand& x, const Operand& weight) {
  return operation("linear", {x, weight}, [&] {
    const Tensor input = x.tensor();
    const Tensor weights = weight.tensor();
    require_factors(input, weights);
    if (weights.dim() > 2 || input.size(-1) != weights.size(-1)) {
      fail<ShapeError>(
          "needs an input of shape [..., n] and a weight of shape [outputs, n], but got "
          "{} and {}",
          type_of(input), type_of(weights));
    }
    return matmul(input, transpose(weights, 0, -1));
  });
}

Tensor linear(const Operand& x, const Operand& weight, const Operand& bias) {
  return operation("linear", {x, weight, bias}, [&] {
    const Tensor product = linear(x, weight);
    const Tensor offsets = bias.tensor();
    if (offsets.dtype() != product.dtype()) {
      fail<DTypeError>("the bias must be {}, but got {}", product.dtype(), type_of(offsets));
    }
    return product + broadcast_checked("bias", offsets, product.shape());
  });
}

Tensor outer(const Operand& a, const Operand& b) {
  return operation("outer", {a, b}, [&] {
    const Tensor column = a.tensor();
    const Tensor row = b.tensor();
    if (column.dim() != 1 || row.dim() != 1) {
      fail<ShapeError>("needs two vectors, but got {} and {}", type_of(column), type_of(row));
    }
    return unsqueeze(column, 1) * row;
  });
}

}  // namespace gradfuse
