#include <gradfuse/detail/function_ref.h>
#include <gradfuse/ops/assembly.h>
#include <gradfuse/ops/elementwise.h>
#include <gradfuse/ops/linalg.h>
#include <gradfuse/ops/reductions.h>
#include <gradfuse/ops/shape.h>

#include <array>
#include <cmath>

#include "ops/catalog/operation.h"
#include "ops/moments.h"
#include "ops/operands.h"
#include "ops/primitives.h"
#include "runtime/dispatch/apply.h"
#include "runtime/dispatch/composite.h"
#include "runtime/dispatch/values.h"

namespace gradfuse::linalg {

using namespace detail;

namespace {

void require_square(const Tensor& a) {
  if (a.dtype() != float32 && a.dtype() != float64)
    fail<DTypeError>("needs float32 or float64, but got {}", type_of(a));
  if (a.dim() < 2 || a.size(-1) != a.size(-2))
    fail<ShapeError>("needs square matrices, but got {}", type_of(a));
}

/// Checks that the matrices are square, and writes both sizes as the same expression. Primitives
/// need that, even if a guard makes two symbols equal.
Tensor square_matrices(const Operand& a) {
  const Tensor value = a.tensor();
  require_square(value);
  Shape shape = value.shape();
  shape.back() = shape[shape.size() - 2];
  return with_shape(value, shape);
}

/// `b` has the whole batch, and `a` must be broadcast to it.
using Solver = FunctionRef<Tensor(const Tensor& a, const Tensor& b)>;

/// `x` with the batch of `b`. Its own last axes are the `rank` that are not of the batch.
Tensor with_batch_of(const Tensor& b, const Tensor& x, size_t rank = 2) {
  Shape shape(b.shape().begin(), b.shape().end() - 2);
  shape.append(x.shape().end() - rank, x.shape().end());
  return broadcast_to(x, shape);
}

/// Gives `solver` the matrices, transposed unless `left`.
Tensor solve_with(Solver solver, const Tensor& a, const Tensor& b, bool left) {
  if (b.dtype() != a.dtype())
    fail<DTypeError>("needs one dtype, but got {} and {}", type_of(a), type_of(b));
  const auto batch_of = [](const Tensor& x) {
    return Shape(x.shape().begin(), x.shape().end() - 2);
  };
  std::optional<Shape> shape =
      b.dim() < 2 ? std::nullopt : broadcast_shapes(batch_of(a), batch_of(b));
  if (!shape || b.size(left ? -2 : -1) != a.size(-1)) {
    fail<ShapeError>("needs matrices with as many {} as {} and batches that broadcast, but got {}",
                     left ? "rows" : "columns", type_of(a), type_of(b));
  }
  shape->resize(shape->size() + 2, a.size(-1));
  shape->back() = b.size(left ? -1 : -2);
  const Tensor right = broadcast_to(left ? b : transposed(b), *shape);
  const Tensor x = solver(left ? a : transposed(a), right);
  return left ? x : transposed(x);
}

constexpr auto solve_or_raise = [](const Tensor& a, const Tensor& b) {
  const Tensors lu = lu_factors(a);
  return apply(Prim::Solve,
               {with_batch_of(b, a), b, with_batch_of(b, lu[0]), with_batch_of(b, lu[1], 1)},
               attr::Solve{.raises = true});
};

/// In the norms, the settings are the result's dtype and then the axes.
Tensor euclidean_norm(Inputs in, Settings settings) {
  const Axes axes(settings.begin() + 1, settings.end());
  const Moments moments = about_zero(in[0], axes);
  return cast(without_axes(root_of(moments.squares) / moments.scale, axes),
              static_cast<DType>(settings[0]));
}

/// A p-norm, whose second input is p. Each row is first divided by the magnitude with the largest
/// power, so that no power overflows. Zeros stay out of the powers, whose slopes may be infinite
/// there.
template <Prim Extreme>
Tensor norm_of_order(Inputs in, Settings settings) {
  const Axes axes(settings.begin() + 1, settings.end());
  const Tensor sizes = abs(cast(in[0], float64));
  const Tensor extreme = apply(Extreme, {detach(sizes)}, attr::Reduce{axes});
  const Tensor unit = where(logical_and(extreme > 0, isfinite(extreme)), extreme, 1);
  const Tensor ratios = sizes / keep_axes(unit, sizes.shape(), axes, true);
  const double power_of_zero = Extreme == Prim::Max ? 0 : HUGE_VAL;
  const Tensor total =
      sum(where(ratios == 0, power_of_zero, pow(where(ratios == 0, 1, ratios), in[1])), axes);
  const Tensor zero = total == power_of_zero;
  return cast(where(zero, 0, pow(where(zero, 1, total), 1 / in[1]) * unit),
              static_cast<DType>(settings[0]));
}

}  // namespace

Tensor vector_norm(const Operand& x, const Axes& dim, const VectorNormOptions& options) {
  return operation("vector_norm", {x, dim, options}, [&] {
    const Tensor value = x.tensor();
    require_floating(value);
    const DType dtype = options.dtype.value_or(value.dtype());
    if (promote_types(dtype, value.dtype()) != dtype)
      fail<DTypeError>("the dtype must hold the values of {}, but got {}", type_of(value), dtype);
    const double order = options.ord;
    if (std::isinf(order))
      return cast((order > 0 ? amax : amin)(abs(value), dim, {options.keepdim}), dtype);
    if (order == 1) return sum(abs(value), dim, {options.keepdim, dtype});
    if (order == 0) return cast(sum(value != 0, dim, {options.keepdim}), dtype);
    const Axes axes = sorted_axes(dim, value.shape().size());
    if (order < 0) require_elements(value, axes);
    Axes settings = axes;
    settings.insert_at(0, static_cast<int64_t>(dtype));
    const CompositeBody body = order == 2  ? euclidean_norm
                               : order > 0 ? norm_of_order<Prim::Max>
                                           : norm_of_order<Prim::Min>;
    const Tensor norm =
        composite("vector_norm", body, {value, constant({float64}, order)}, settings);
    return keep_axes(norm, value.shape(), axes, options.keepdim);
  });
}

Tensor cross(const Operand& a, const Operand& b, int64_t dim) {
  return operation("cross", {a, b, dim}, [&] {
    const Tensor left = a.tensor();
    const Tensor right = b.tensor();
    if (left.dim() != right.dim() || left.size(dim) != 3 || right.size(dim) != 3) {
      fail<ShapeError>("needs one rank and size 3 along axis {}, but got {} and {}", dim,
                       type_of(left), type_of(right));
    }
    if (left.dtype() != right.dtype() || left.dtype() == bool_) {
      fail<DTypeError>("needs numbers of one dtype, but got {} and {}", type_of(left),
                       type_of(right));
    }
    const std::vector<Tensor> u = unbind(widened(left), dim);
    const std::vector<Tensor> v = unbind(widened(right), dim);
    return cast(
        stack({u[1] * v[2] - u[2] * v[1], u[2] * v[0] - u[0] * v[2], u[0] * v[1] - u[1] * v[0]},
              dim),
        left.dtype());
  });
}

CholeskyResult cholesky_ex(const Operand& a, const CholeskyOptions& options) {
  return operation<CholeskyResult>("cholesky_ex", {a, options}, [&]() -> CholeskyResult {
    const Tensor matrices = square_matrices(a);
    const Tensor lower = apply(Prim::Cholesky, {options.upper ? transposed(matrices) : matrices});
    const Tensor failed = sum(isnan(diagonal(lower, 0, -2, -1)), -1);
    return {options.upper ? transposed(lower) : lower,
            cast(where(failed == 0, 0, matrices.size(-1) + 1 - failed), int32)};
  });
}

Tensor cholesky(const Operand& a, const CholeskyOptions& options) {
  return operation("cholesky", {a, options}, [&] {
    const auto [factor, info] = cholesky_ex(a, options);
    return unless_faulty(factor, unsqueeze(unsqueeze(info, -1), -1), CheckRole::PositiveDefinite);
  });
}

Tensor solve(const Operand& a, const Operand& b, const SolveOptions& options) {
  return operation("solve", {a, b, options}, [&] {
    const Tensor matrices = square_matrices(a);
    const Tensor right = b.tensor();
    const bool vectors = right.dim() == 1 || right.shape() == Shape(matrices.shape().begin(),
                                                                    matrices.shape().end() - 1);
    if (!vectors) return solve_with(solve_or_raise, matrices, right, options.left);
    const int64_t added = options.left ? -1 : -2;
    return squeeze(solve_with(solve_or_raise, matrices, unsqueeze(right, added), options.left),
                   added);
  });
}

Tensor solve_triangular(const Operand& a, const Operand& b, const SolveTriangularOptions& options) {
  return operation("solve_triangular", {a, b, options}, [&] {
    Tensor matrices = square_matrices(a);
    if (options.unitriangular)
      matrices = where(diagonal_numbers(matrices.shape()) == 0, 1, matrices);
    const auto solver = [&](const Tensor& given, const Tensor& right) {
      const Tensor triangles = with_batch_of(right, given);
      return options.upper == options.left ? solve_upper(triangles, right)
                                           : apply(Prim::SolveLower, {triangles, right});
    };
    return solve_with(solver, matrices, b.tensor(), options.left);
  });
}

Tensor inv(const Operand& a) {
  return operation("inv", {a}, [&] {
    const Tensor matrices = square_matrices(a);
    return solve_or_raise(matrices, identity_like(matrices));
  });
}

LogDeterminant slogdet(const Operand& a) {
  return operation<LogDeterminant>("slogdet", {a}, [&]() -> LogDeterminant {
    const Tensor matrices = square_matrices(a);
    if (is_zero(matrices.size(-1))) {
      const Tensor zeros = sum(matrices, {-2, -1});
      return {detach(zeros) + 1, zeros};
    }
    const Tensors lu = lu_factors(matrices);
    const Tensors results = apply_several(Prim::LogDet, std::array{matrices, lu[0], lu[1]});
    return {detach(results[0]), results[1]};
  });
}

}  // namespace gradfuse::linalg
