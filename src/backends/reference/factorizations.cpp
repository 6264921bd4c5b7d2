#include <cmath>
#include <utility>

#include "backends/reference/primitives.h"

namespace gradfuse::detail::reference {
namespace {

using Matrix = std::vector<std::vector<double>>;

Matrix matrix_at(const Array& x, size_t batch) {
  const auto rows = static_cast<size_t>(x.size(x.shape.size() - 2));
  const auto columns = static_cast<size_t>(x.size(x.shape.size() - 1));
  Matrix matrix(rows);
  for (size_t i = 0; i < rows * columns; ++i) {
    matrix[i / columns].push_back(to_double(x.elements[batch * rows * columns + i]));
  }
  return matrix;
}

Matrix cholesky(const Matrix& a) {
  Matrix factor(a.size(), std::vector<double>(a.size()));
  for (size_t i = 0; i < a.size(); ++i) {
    for (size_t j = 0; j <= i; ++j) {
      double rest = a[i][j];
      for (size_t k = 0; k < j; ++k) rest -= factor[i][k] * factor[j][k];
      factor[i][j] = j < i ? rest / factor[j][j] : std::sqrt(rest);
    }
    if (factor[i][i] > 0) continue;
    for (size_t row = i; row < a.size(); ++row) factor[row].assign(a.size(), NAN);
    break;
  }
  return factor;
}

Matrix solve_lower(const Matrix& a, Matrix b) {
  for (size_t i = 0; i < b.size(); ++i) {
    for (size_t j = 0; j < b[i].size(); ++j) {
      for (size_t k = 0; k < i; ++k) b[i][j] -= a[i][k] * b[k][j];
      b[i][j] /= a[i][i];
    }
  }
  return b;
}

/// Gaussian elimination. Returns the factors, and the pivots as one row.
std::vector<Matrix> lu(Matrix a) {
  std::vector<double> pivots;
  for (size_t i = 0; i < a.size(); ++i) {
    size_t best = i;
    for (size_t row = i; row < a.size(); ++row) {
      if (std::abs(a[row][i]) > std::abs(a[best][i])) best = row;
    }
    std::swap(a[i], a[best]);
    pivots.push_back(static_cast<double>(best));
    for (size_t row = i + 1; row < a.size() && a[i][i] != 0; ++row) {
      a[row][i] /= a[i][i];
      for (size_t j = i + 1; j < a.size(); ++j) a[row][j] -= a[row][i] * a[i][j];
    }
  }
  return {a, {pivots}};
}

using Pivots = std::span<const Number>;

/// Solves with the lower or the upper triangle of `a`, or of its transpose.
void substitute(const Matrix& a, Matrix& b, bool lower, const attr::Solve& how) {
  const size_t n = a.size();
  for (size_t step = 0; step < n; ++step) {
    const size_t i = lower ? step : n - 1 - step;
    for (size_t j = 0; j < b[i].size(); ++j) {
      for (size_t k = lower ? 0 : i + 1; k < (lower ? i : n); ++k)
        b[i][j] -= (how.is_transposed ? a[k][i] : a[i][k]) * b[k][j];
      if (lower == how.is_transposed) b[i][j] /= a[i][i];
    }
  }
}

Matrix solve(const Matrix& factors, Pivots pivots, Matrix b, const attr::Solve& how) {
  for (size_t i = 0; how.raises && i < factors.size(); ++i) {
    if (factors[i][i] == 0)
      raise_failed_check(CheckRole::Invertible, static_cast<int64_t>(i + 1), 0);
  }
  const auto swap = [&](size_t i) {
    std::swap(b[i], b.at(static_cast<size_t>(to_integer(pivots[i]))));
  };
  for (size_t i = 0; !how.is_transposed && i < b.size(); ++i) swap(i);
  substitute(factors, b, /*lower=*/true, how);
  substitute(factors, b, /*lower=*/false, how);
  for (size_t i = b.size(); how.is_transposed && i-- > 0;) swap(i);
  return b;
}

/// The sign of the determinant, and the logarithm of its magnitude.
std::vector<Matrix> log_det(const Matrix& factors, Pivots pivots) {
  double sign = 1;
  double magnitude = 0;
  for (size_t i = 0; i < factors.size(); ++i) {
    const double pivot = std::cmp_equal(to_integer(pivots[i]), i) ? factors[i][i] : -factors[i][i];
    sign *= pivot > 0 ? 1 : pivot < 0 ? -1 : 0;
    magnitude += std::log(std::abs(pivot));
  }
  return {Matrix(1, {sign + 0.0}), Matrix(1, {magnitude})};
}

/// The results for one matrix of the batch.
std::vector<Matrix> factorize_one(FactorizationPrim prim, const Operands& in, size_t batch,
                                  const Attributes& at) {
  const auto matrix = [&](size_t operand) { return matrix_at(*in[operand], batch); };
  const auto pivots = [&] {
    const auto count = static_cast<size_t>(hint(in.back()->shape.back()));
    return Pivots(in.back()->elements).subspan(batch * count, count);
  };
  switch (prim) {
    case FactorizationPrim::Cholesky: return {cholesky(matrix(0))};
    case FactorizationPrim::Lu: return lu(matrix(0));
    case FactorizationPrim::Solve:
      return {solve(matrix(2), pivots(), matrix(1), at.as<attr::Solve>())};
    case FactorizationPrim::SolveLower: return {solve_lower(matrix(0), matrix(1))};
    case FactorizationPrim::LogDet: return log_det(matrix(1), pivots());
  }
  return {};
}

}  // namespace

void factorize(FactorizationPrim prim, const Operands& in, const Attributes& at,
               std::span<Array> out) {
  std::vector<size_t> written(out.size());
  for (size_t batch = 0; written[0] < out[0].elements.size(); ++batch) {
    const std::vector<Matrix> results = factorize_one(prim, in, batch, at);
    for (size_t i = 0; i < results.size(); ++i) {
      for (const std::vector<double>& row : results[i]) {
        for (const double element : row) out[i].elements[written[i]++] = element;
      }
    }
  }
}

}  // namespace gradfuse::detail::reference
