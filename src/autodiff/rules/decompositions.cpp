// A basis is fixed only up to a phase for each vector, and beyond the rank up to a rotation. These
// rules choose the tangent that changes neither.

#include "autodiff/rules/decompositions.h"

#include <gradfuse/ops/complex.h>
#include <gradfuse/ops/elementwise.h>
#include <gradfuse/ops/linalg.h>
#include <gradfuse/ops/linear.h>
#include <gradfuse/ops/reductions.h>
#include <gradfuse/ops/shape.h>

#include "autodiff/sweep.h"
#include "ir/passes.h"
#include "ops/linalg/decompositions.h"
#include "ops/linalg/matrices.h"
#include "ops/operands.h"
#include "ops/primitives.h"
#include "runtime/capture/functions.h"

namespace gradfuse::detail {
namespace {

using Results = std::span<const Tensor>;

/// Each element off the diagonal, over the value of its column less that of its row.
Tensor over_gaps(const Tensor& x, const Tensor& values) {
  const Tensor is_diagonal = diagonal_numbers(x.shape()) == 0;
  return where(is_diagonal, 0, x / where(is_diagonal, 1, as_row(values) - as_column(values)));
}

Tensor imaginary_diagonal(const Tensor& x) {
  return where(diagonal_numbers(x.shape()) == 0, x - real(x), 0);
}

/// The tangent of a whole basis, from that of its first columns.
Tensor with_other_columns(const Tensor& basis, const Tensor& tangent) {
  const Dim rank = tangent.size(-1);
  if (same(rank, basis.size(-1))) return tangent;
  const size_t last = basis.shape().size() - 1;
  const Tensor others = sliced(basis, last, rank, basis.size(-1) - rank);
  const Tensor moved = -matmul(first_columns(basis, rank), matmul(adjoint(tangent), others));
  return with_shape(joined(std::array{tangent, moved}, last), basis.shape());
}

/// The tangent of `u` in `a = u diag(s) vᴴ`.
Tensor tangent_of_left_vectors(const Tensor& whole, const Tensor& s, const Tensor& v,
                               const Tensor& change) {
  const Tensor u = first_columns(whole, s.size(-1));
  const Tensor image = matmul(change, first_columns(v, s.size(-1)));
  const Tensor inner = matmul(adjoint(u), image);
  const Tensor weighted = inner * as_row(s);
  Tensor rotation = over_gaps(weighted + adjoint(weighted), square(s));
  if (is_complex(u.dtype())) rotation = rotation + imaginary_diagonal(inner) / (2 * as_row(s));
  Tensor tangent = matmul(u, rotation);
  if (!same(u.size(-2), u.size(-1))) tangent = tangent + (image - matmul(u, inner)) / as_row(s);
  return with_other_columns(whole, tangent);
}

/// The real diagonal of `uᴴ change v`.
Tensor between_vectors(const Tensor& u, const Tensor& change, const Tensor& v) {
  return real(sum(conj(u) * matmul(change, v), -2));
}

Results results_of(const RuleInput& in) {
  return in.results.empty() ? Results(&in.result, 1) : in.results;
}

}  // namespace

Tensor tangent_of_eigh(const Tensor&, Results results, const Tensor& change, size_t which) {
  const Tensor& vectors = results[1];
  if (which == 0) return between_vectors(vectors, change, vectors);
  const Tensor inner = matmul(adjoint(vectors), matmul(change, vectors));
  return matmul(vectors, over_gaps((inner + adjoint(inner)) * 0.5, results[0]));
}

Tensor tangent_of_eigvalsh(const Tensor& a, Results, const Tensor& change, size_t) {
  return tangent_of_eigh(a, hermitian_eigenpairs(a), change, 0);
}

Tensor tangent_of_eig(const Tensor&, Results results, const Tensor& change, size_t which) {
  const Tensor& vectors = results[1];
  const Tensor inner =
      solved(vectors, matmul(cast(change, vectors.dtype()), vectors), /*raises=*/false);
  if (which == 0) return diagonal_of(inner);
  const Tensor moved = matmul(vectors, over_gaps(inner, results[0]));
  // Each vector keeps its length of 1.
  return moved - vectors * as_row(real(sum(conj(vectors) * moved, -2)));
}

Tensor tangent_of_svd(const Tensor&, Results results, const Tensor& change, size_t which) {
  const Tensor &u = results[0], &s = results[1];
  const Tensor v = adjoint(results[2]);
  if (which == 0) return tangent_of_left_vectors(u, s, v, change);
  if (which == 2) return adjoint(tangent_of_left_vectors(v, s, u, adjoint(change)));
  return between_vectors(first_columns(u, s.size(-1)), change, first_columns(v, s.size(-1)));
}

Tensor tangent_of_svdvals(const Tensor& a, Results results, const Tensor& change, size_t) {
  const bool is_tall = same(results[0].size(-1), a.size(-1));
  return tangent_of_svd(a, singular_triples(a, is_tall, /*is_full=*/false), change, 1);
}

Tensor tangent_of_qr(const Tensor& a, Results results, const Tensor& change, size_t which) {
  // In its complete form, `r` has as many rows as `a`, and then the hints tell the rank.
  const Dim rank = hint(a.size(-2)) < hint(a.size(-1)) ? a.size(-2) : a.size(-1);
  const size_t rows = a.shape().size() - 2;
  const Tensor q = first_columns(results[0], rank);
  const Tensor r = sliced(results[1], rows, 0, rank);
  const Tensor quotient = linalg::solve_triangular(
      first_columns(r, rank), first_columns(change, rank), {.upper = true, .left = false});
  const Tensor inner = matmul(adjoint(q), quotient);
  const Tensor below = where(diagonal_numbers(inner.shape()) < 0, inner, 0);
  const Tensor rotation = below - adjoint(below) + imaginary_diagonal(inner);
  if (which == 0) return with_other_columns(results[0], matmul(q, rotation - inner) + quotient);
  const Tensor upper = matmul(adjoint(q), change) - matmul(rotation, r);
  return with_shape(padded(where(diagonal_numbers(r.shape()) >= 0, upper, 0), rows, 0,
                           results[1].size(-2) - rank),
                    results[1].shape());
}

Tensor tangent_of_lu(const Tensor& a, Results results, const Tensor& change, size_t which) {
  if (which == 1) return {};
  // Both factors are made square, with columns or rows of the identity.
  const size_t rows = a.shape().size() - 2;
  const Dim rank = hint(a.size(-2)) < hint(a.size(-1)) ? a.size(-2) : a.size(-1);
  const auto squared = [&](size_t axis, const Dim& size) {
    Shape shape = a.shape();
    shape[axis] = size;
    return with_shape(padded(sliced(results[0], axis, 0, rank), axis, 0, size - rank), shape);
  };
  Tensor lower = squared(rows + 1, a.size(-2)), upper = squared(rows, a.size(-1));
  lower = where(diagonal_numbers(lower.shape()) < 0, lower, identity_like(lower));
  upper = where(logical_and(diagonal_numbers(upper.shape()) >= 0,
                            positions_along(upper.shape(), rows) < rank),
                upper, identity_like(upper));
  const Tensor inner = linalg::solve_triangular(
      upper, linalg::solve_triangular(lower, rows_in_order(change, results[1]), {}),
      {.upper = true, .left = false});
  const Tensor is_below = diagonal_numbers(a.shape()) < 0;
  return matmul(lower, where(is_below, inner, 0)) + matmul(where(is_below, 0, inner), upper);
}

/// This holds while the rank stays the same, whichever singular values are equal.
Tensor tangent_of_pinv(const Tensor& a, Results results, const Tensor& change, size_t) {
  const bool is_tall = hint(a.size(-2)) >= hint(a.size(-1));
  if (!is_tall)
    return adjoint(tangent_of_pinv(adjoint(a), Tensors{adjoint(results[0])}, adjoint(change), 0));
  // In this order, no product is as large as the longer side squared.
  const Tensor& x = results[0];
  const Tensor turned = adjoint(change);
  const Tensor left = matmul(matmul(x, adjoint(x)), turned);
  const Tensor right = matmul(matmul(turned, adjoint(x)), x);
  return left + right - matmul(matmul(x, change) + matmul(left, a), x) -
         matmul(matmul(x, a), right);
}

Tensor tangent_by(DecompositionRule* rule, const RuleInput& in, size_t which) {
  return rule(in.operands[0], results_of(in), in.g, which);
}

Tensor gradient_by(DecompositionRule* rule, const RuleInput& in) {
  const Results all_seeds = in.results.empty() ? Results(&in.g, 1) : in.gradients;
  const Tensors known = followed_by(Results(in.operands).first(1), results_of(in));
  const Graph forward =
      capture_graph(types_of(followed_by(known, Results(known).first(1))), [&](Results x) {
        Tensors tangents;
        for (size_t which = 0; which < all_seeds.size(); ++which) {
          if (all_seeds[which].defined())
            tangents.push_back(rule(x[0], x.subspan(1, all_seeds.size()), x.back(), which));
        }
        return tangents;
      });
  const Tensors inputs = followed_by(known, those_defined(all_seeds));
  const Graph backward = capture_graph(types_of(inputs), [&](Results x) {
    const Tensors at_zero = followed_by(x.first(known.size()), Tensors{constant(in.type, false)});
    Mask active(at_zero.size());
    active.back() = true;
    const Tensors gradients =
        pull_back_graph(forward, node_values(forward, at_zero), active, x.subspan(known.size()));
    return Tensors{or_zeros(gradients.back(), in.type)};
  });
  return evaluate(remove_dead_nodes(as_repetition(backward)), inputs)[0];
}

}  // namespace gradfuse::detail
