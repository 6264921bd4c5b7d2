#include <cmath>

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

/// Gaussian elimination, which turns `b` into the solution. Returns the pivots, each negated if
/// rows were swapped for it.
std::vector<double> eliminate(Matrix a, Matrix& b) {
  std::vector<double> pivots;
  for (size_t i = 0; i < a.size(); ++i) {
    size_t best = i;
    for (size_t row = i; row < a.size(); ++row) {
      if (std::abs(a[row][i]) > std::abs(a[best][i])) best = row;
    }
    std::swap(a[i], a[best]);
    std::swap(b[i], b[best]);
    pivots.push_back(best == i ? a[i][i] : -a[i][i]);
    for (size_t row = i + 1; row < a.size() && a[i][i] != 0; ++row) {
      const double share = a[row][i] / a[i][i];
      for (size_t j = i + 1; j < a.size(); ++j) a[row][j] -= share * a[i][j];
      for (size_t j = 0; j < b[row].size(); ++j) b[row][j] -= share * b[i][j];
    }
  }
  // In LAPACK's order, which decides whether an infinity in `b` gives another or NaN.
  for (size_t i = a.size(); i-- > 0;) {
    for (size_t j = 0; j < b[i].size(); ++j) {
      for (size_t k = i + 1; k < a.size(); ++k) b[i][j] -= a[i][k] * b[k][j];
      b[i][j] /= a[i][i];
    }
  }
  return pivots;
}

Matrix solve(const Matrix& a, Matrix b, bool raises) {
  const std::vector<double> pivots = eliminate(a, b);
  for (size_t i = 0; raises && i < pivots.size(); ++i) {
    if (pivots[i] == 0) raise_failed_check(CheckRole::Invertible, static_cast<int64_t>(i + 1), 0);
  }
  return b;
}

/// The sign of the determinant, and the logarithm of its magnitude.
std::vector<Matrix> log_det(const Matrix& a) {
  Matrix nothing(a.size());
  double sign = 1;
  double magnitude = 0;
  for (const double pivot : eliminate(a, nothing)) {
    sign *= pivot > 0 ? 1 : pivot < 0 ? -1 : 0;
    magnitude += std::log(std::abs(pivot));
  }
  return {Matrix(1, {sign + 0.0}), Matrix(1, {magnitude})};
}

/// The results for one matrix of the batch.
std::vector<Matrix> factorize_one(FactorizationPrim prim, const Matrix& a, const Matrix& b,
                                  const Attributes& at) {
  switch (prim) {
    case FactorizationPrim::Cholesky: return {cholesky(a)};
    case FactorizationPrim::Solve: return {solve(a, b, at.as<attr::Solve>().raises)};
    case FactorizationPrim::SolveLower: return {solve_lower(a, b)};
    case FactorizationPrim::LogDet: return log_det(a);
  }
  return {};
}

}  // namespace

void factorize(FactorizationPrim prim, const Operands& in, const Attributes& at,
               std::span<Array> out) {
  std::vector<size_t> written(out.size());
  for (size_t batch = 0; written[0] < out[0].elements.size(); ++batch) {
    const std::vector<Matrix> results =
        factorize_one(prim, matrix_at(*in[0], batch), matrix_at(*in.back(), batch), at);
    for (size_t i = 0; i < results.size(); ++i) {
      for (const std::vector<double>& row : results[i]) {
        for (const double element : row) out[i].elements[written[i]++] = element;
      }
    }
  }
}

}  // namespace gradfuse::detail::reference
