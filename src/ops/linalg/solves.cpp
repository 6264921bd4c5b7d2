#include "ops/linalg/decompositions.h"
#include "ops/linalg/matrices.h"
#include "ops/moments.h"
#include "ops/toolkit.h"

namespace gradfuse::linalg {

using namespace detail;

namespace {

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
  std::optional<Shape> shape =
      b.dim() < 2 ? std::nullopt : broadcast_shapes(batch_shape(a), batch_shape(b));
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
  return solved(a, b, /*raises=*/true);
};
constexpr auto solve_regardless = [](const Tensor& a, const Tensor& b) {
  return solved(a, b, /*raises=*/false);
};

Tensor solve_for_any(Solver solver, const Operand& a, const Operand& b, bool left) {
  const Tensor matrices = square_matrices(a);
  const Tensor right = b.tensor();
  const bool vectors = right.dim() == 1 ||
                       right.shape() == Shape(matrices.shape().begin(), matrices.shape().end() - 1);
  if (!vectors) return solve_with(solver, matrices, right, left);
  const int64_t added = left ? -1 : -2;
  return squeeze(solve_with(solver, matrices, unsqueeze(right, added), left), added);
}

// Complex systems become real ones of twice the order, and so use the same generated code.

/// Each element `x + i y` becomes the block `[[x, -y], [y, x]]`.
Tensor in_blocks(const Tensor& a) {
  const size_t rows = a.shape().size() - 2;
  return interleaved(interleaved(real(a), -imag(a), rows + 1),
                     interleaved(imag(a), real(a), rows + 1), rows);
}

Tensor from_pairs_of_rows(const Tensor& x, const Dim& rows) {
  const auto [re, im] = deinterleaved(x, x.shape().size() - 2, rows);
  return complex(re, im);
}

Tensor solve_in_blocks(Solver solver, const Tensor& a, const Tensor& b) {
  return from_pairs_of_rows(
      solver(in_blocks(a), interleaved(real(b), imag(b), b.shape().size() - 2)), b.size(-2));
}

Tensor solve_for_triangle(const Tensor& given, const Tensor& b, bool upper) {
  const auto solver = [&](const Tensor& a, const Tensor& right) {
    const Tensor triangles = with_batch_of(right, a);
    return upper ? solve_upper(triangles, right) : apply(Prim::SolveLower, {triangles, right});
  };
  if (!is_complex(b.dtype())) return solver(given, b);
  // The blocks on the diagonal are triangular only if they are real, so the rows are scaled first.
  const Tensor pivots = as_column(diagonal_of(given));
  const Tensor others = upper ? triu(given, 1) : tril(given, -1);
  return solve_in_blocks(solver, others / pivots + identity_like(given), b / pivots);
}

Tensor lower_factor(const Tensor& a) {
  if (!is_complex(a.dtype())) return apply(Prim::Cholesky, {a});
  const Tensor blocks =
      apply(Prim::Cholesky, {in_blocks(where(diagonal_numbers(a.shape()) == 0, real(a), a))});
  return from_pairs_of_rows(deinterleaved(blocks, a.shape().size() - 1, a.size(-1))[0], a.size(-1));
}

/// 0, or the position of the first pivot that is zero, counted from 1.
Tensor first_zero_pivot(const Tensor& a) {
  if (is_complex(a.dtype())) return floor_divide(first_zero_pivot(in_blocks(a)) + 1, 2);
  const Tensor is_zero = diagonal_of(pivoted_factors(detach(a), /*is_tall=*/true)[0]) == 0;
  const Tensor before = sum(cumsum(is_zero, -1) == 0, -1);
  return cast(where(any(is_zero, -1), before + 1, 0), int32);
}

LogDeterminant complex_log_determinant(const Tensor& a) {
  const auto [factors, pivots] = lu_factor(a);
  const Tensor entries = diagonal_of(factors);
  const Tensor swaps = pivots != positions_along(a.size(-1), 0) + 1;
  return {prod(sgn(where(swaps, -entries, entries)), -1), sum(log(abs(entries)), -1)};
}

/// The product of the pivots. That of their logarithms has fewer right digits, but gives the slope,
/// and serves where the product overflows on the way.
Tensor determinant_by_pivots(const Tensor& a) {
  const auto [sign, logarithm] = slogdet(a);
  const Tensor rough = sign * exp(logarithm);
  const Tensor factors = is_complex(a.dtype()) ? lu_factor(a).LU : lu_factors(a)[0];
  const Tensor size = prod(abs(diagonal_of(detach(factors))), -1);
  return with_slope_of(where(logical_and(size > 0, isfinite(size)), sign * size, rough), rough);
}

/// Up to this order a determinant is written out, so it has all its derivatives at singular
/// matrices too.
constexpr int64_t largest_written_determinant = 3;

Tensor written_determinant(Inputs in, Settings) {
  const DType dtype = in[0].dtype();
  std::vector<std::vector<Tensor>> m;
  for (const Tensor& row : unbind(cast(in[0], promote_types(dtype, float64)), -2))
    m.push_back(unbind(row, -1));
  if (m.size() == 1) return cast(m[0][0], dtype);
  const size_t last = m.size() - 1;
  const auto minor = [&](size_t i, size_t j) {
    return m[last - 1][i] * m[last][j] - m[last - 1][j] * m[last][i];
  };
  if (m.size() == 2) return cast(minor(0, 1), dtype);
  const Tensor terms = m[0][0] * minor(1, 2) - m[0][1] * minor(0, 2) + m[0][2] * minor(0, 1);
  // These terms lose up to twice the digits that elimination does, which only single precision has
  // to spare here.
  return terms.dtype() == dtype ? with_slope_of(determinant_by_pivots(in[0]), terms)
                                : cast(terms, dtype);
}

}  // namespace

CholeskyResult cholesky_ex(const Operand& a, const CholeskyOptions& options) {
  return operation<CholeskyResult>("cholesky_ex", {a, options}, [&]() -> CholeskyResult {
    const Tensor matrices = square_matrices(a);
    const Tensor lower = lower_factor(options.upper ? transposed(matrices) : matrices);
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
  return operation("solve", {a, b, options},
                   [&] { return solve_for_any(solve_or_raise, a, b, options.left); });
}

Tensor solve_triangular(const Operand& a, const Operand& b, const SolveTriangularOptions& options) {
  return operation("solve_triangular", {a, b, options}, [&] {
    Tensor matrices = square_matrices(a);
    if (options.unitriangular)
      matrices = where(diagonal_numbers(matrices.shape()) == 0, 1, matrices);
    const auto solver = [&](const Tensor& given, const Tensor& right) {
      return solve_for_triangle(given, right, options.upper == options.left);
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
    if (is_complex(matrices.dtype())) return complex_log_determinant(matrices);
    if (is_zero(matrices.size(-1))) {
      const Tensor zeros = sum(matrices, {-2, -1});
      return {detach(zeros) + 1, zeros};
    }
    const Tensors lu = lu_factors(matrices);
    const Tensors results = apply_several(Prim::LogDet, std::array{matrices, lu[0], lu[1]});
    return {detach(results[0]), results[1]};
  });
}

SolveResult solve_ex(const Operand& a, const Operand& b, const SolveOptions& options) {
  return operation<SolveResult>("solve_ex", {a, b, options}, [&]() -> SolveResult {
    return {solve_for_any(solve_regardless, a, b, options.left),
            first_zero_pivot(square_matrices(a))};
  });
}

InverseResult inv_ex(const Operand& a) {
  return operation<InverseResult>("inv_ex", {a}, [&]() -> InverseResult {
    const Tensor matrices = square_matrices(a);
    return {solve_regardless(matrices, identity_like(matrices)), first_zero_pivot(matrices)};
  });
}

Tensor det(const Operand& a) {
  return operation("det", {a}, [&] {
    const Tensor matrices = square_matrices(a);
    if (!is_zero(matrices.size(-1)) && matrices.size(-1) <= largest_written_determinant) {
      const int64_t n = matrices.size(-1).specialize();
      return composite("det", written_determinant,
                       {with_shape(matrices, with_axes(batch_shape(matrices), {n, n}))}, {}, n);
    }
    return determinant_by_pivots(matrices);
  });
}

Tensor cholesky_solve(const Operand& b, const Operand& factor, const CholeskyOptions& options) {
  return operation("cholesky_solve", {b, factor, options}, [&] {
    const Tensor lower = options.upper ? adjoint(square_matrices(factor)) : square_matrices(factor);
    return solve_triangular(adjoint(lower), solve_triangular(lower, b, {}), {.upper = true});
  });
}

Tensor lu_solve(const Operand& lu, const Operand& pivots, const Operand& b,
                const LuSolveOptions& options) {
  return operation("lu_solve", {lu, pivots, b, options}, [&] {
    const Tensor factors = square_matrices(lu), swaps = as_indices(pivots);
    if (swaps.shape() != with_axes(batch_shape(factors), factors.size(-1)))
      fail<ShapeError>("needs a pivot for each row of {}, but got {}", type_of(factors),
                       type_of(swaps));
    const Tensor order = order_of_rows(swaps - 1, factors.size(-1));
    // `solve_with` solves `x a = b` by transposing both sides. A conjugate transpose undoes that.
    const bool is_turned = options.left == options.adjoint;
    const Tensor own = options.adjoint ? conj(factors) : factors;
    const auto solver = [&](const Tensor&, const Tensor& right) {
      const auto reordered = [&](const Tensor& x, const Tensor& rows) {
        return rows_in_order(x, with_batch_of(right, rows, 1));
      };
      if (!is_turned) {
        const Tensor halfway =
            solve_triangular(own, reordered(right, order), {.unitriangular = true});
        return solve_triangular(own, halfway, {.upper = true});
      }
      const Tensor halfway = solve_triangular(transposed(own), right, {});
      return reordered(
          solve_triangular(transposed(own), halfway, {.upper = true, .unitriangular = true}),
          argsort(order));
    };
    return solve_with(solver, factors, b.tensor(), options.left);
  });
}

}  // namespace gradfuse::linalg

namespace gradfuse::detail {

Tensor matrices_in(const Operand& a) {
  Tensor value = a.tensor();
  if (!is_inexact(value.dtype()) || is_narrow_float(value.dtype()))
    fail<DTypeError>("needs float32 or float64, or complex numbers, but got {}", type_of(value));
  if (value.dim() < 2) fail<ShapeError>("needs matrices, but got {}", type_of(value));
  return value;
}

Tensor square_matrices(const Operand& a) {
  const Tensor value = a.tensor();
  if (value.dim() < 2 || value.size(-1) != value.size(-2))
    fail<ShapeError>("needs square matrices, but got {}", type_of(value));
  return with_shape(matrices_in(value),
                    with_axes(batch_shape(value), {value.size(-2), value.size(-2)}));
}

Tensor solved(const Tensor& a, const Tensor& b, bool raises) {
  using namespace linalg;
  if (is_complex(a.dtype()))
    return solve_in_blocks(
        [&](const Tensor& blocks, const Tensor& right) { return solved(blocks, right, raises); }, a,
        b);
  const Tensors lu = lu_factors(a);
  return apply(Prim::Solve,
               {with_batch_of(b, a), b, with_batch_of(b, lu[0]), with_batch_of(b, lu[1], 1)},
               attr::Solve{raises});
}

}  // namespace gradfuse::detail
