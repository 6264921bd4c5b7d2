#include <algorithm>
#include <atomic>
#include <cmath>

#include "backends/native/kernel_code.h"
#include "core/allocator.h"

namespace gradfuse::detail::native {
namespace {

// These are the only kernels that are not generated. Like the others, they neither allocate nor
// throw. Their inner loops run along rows, so that the compiler vectorises them.

struct Matrix {
  double* data;
  int64_t rows, columns;

  double* operator[](int64_t row) const { return data + row * columns; }
  void assign(const Matrix& other) const { std::copy_n(other.data, rows * columns, data); }

  /// Subtracts `share` of row `from` from row `to`, in the columns from `first` on.
  void subtract(int64_t to, double share, int64_t from, int64_t first = 0) const {
    double* __restrict target = (*this)[to];
    const double* __restrict source = (*this)[from];
    for (int64_t j = first; j < columns; ++j) target[j] -= share * source[j];
  }
  void divide(int64_t row, double divisor) const {
    for (int64_t j = 0; j < columns; ++j) (*this)[row][j] /= divisor;
  }
  void swap(int64_t a, int64_t b) const {
    std::swap_ranges((*this)[a], (*this)[a + 1], (*this)[b]);
  }
};

/// One matrix of the batch.
struct Task {
  Matrix a, b, out, scratch;
  CheckReport* report;
};

void cholesky(const Task& task) {
  const int64_t n = task.a.rows;
  const Matrix& upper = task.scratch;
  for (int64_t i = 0; i < n; ++i) {
    for (int64_t j = i; j < n; ++j) upper[i][j] = task.a[j][i];
    for (int64_t k = 0; k < i; ++k) upper.subtract(i, upper[k][i], k, i);
    if (!(upper[i][i] > 0)) {
      std::fill(task.out[i], task.out[n], NAN);
      return;
    }
    const double root = upper[i][i] = std::sqrt(upper[i][i]);
    for (int64_t j = i + 1; j < n; ++j) upper[i][j] /= root;
    for (int64_t j = 0; j < n; ++j) task.out[i][j] = j <= i ? upper[j][i] : 0;
  }
}

void solve_lower(const Task& task) {
  task.out.assign(task.b);
  for (int64_t i = 0; i < task.a.rows; ++i) {
    for (int64_t k = 0; k < i; ++k) task.out.subtract(i, task.a[i][k], k);
    task.out.divide(i, task.a[i][i]);
  }
}

/// Makes `a` upper triangular, with partial pivoting, and does the same to the rows of `b`. Returns
/// the sign of the permutation.
double eliminate(const Matrix& a, const Matrix& b) {
  double sign = 1;
  for (int64_t i = 0; i < a.rows; ++i) {
    int64_t pivot = i;
    for (int64_t row = i + 1; row < a.rows; ++row) {
      if (std::abs(a[row][i]) > std::abs(a[pivot][i])) pivot = row;
    }
    if (pivot != i) {
      a.swap(i, pivot);
      b.swap(i, pivot);
      sign = -sign;
    }
    for (int64_t row = i + 1; row < a.rows && a[i][i] != 0; ++row) {
      const double share = a[row][i] / a[i][i];
      a.subtract(row, share, i, i + 1);
      b.subtract(row, share, i);
    }
  }
  return sign;
}

void solve(const Task& task) {
  const Matrix& upper = task.scratch;
  upper.assign(task.a);
  task.out.assign(task.b);
  eliminate(upper, task.out);
  for (int64_t i = upper.rows; i-- > 0;) {
    if (upper[i][i] == 0 && task.report) {
      std::atomic_ref(task.report->index).store(i + 1);
      std::atomic_ref(task.report->failed).store(1);
    }
    for (int64_t k = i + 1; k < upper.rows; ++k) task.out.subtract(i, upper[i][k], k);
    task.out.divide(i, upper[i][i]);
  }
}

void log_det(const Task& task) {
  task.scratch.assign(task.a);
  double sign = eliminate(task.scratch, {task.scratch.data, task.a.rows, 0});
  double logarithm = 0;
  for (int64_t i = 0; i < task.a.rows; ++i) {
    const double pivot = task.scratch[i][i];
    sign = pivot > 0 ? sign : pivot < 0 ? 0 - sign : 0;
    logarithm += std::log(std::abs(pivot));
  }
  task.out[0][0] = sign;
  task.out[0][1] = logarithm;
}

/// The pointers are a, b, the result and perhaps a report. The sizes are the rows and the columns
/// of b, the elements of one result, and whether there is a report.
template <void (*Work)(const Task&)>
void for_each_matrix(void* const* pointers, const int64_t* sizes, void* scratch, int64_t begin,
                     int64_t end) {
  const int64_t n = sizes[0];
  const int64_t columns = sizes[1];
  for (int64_t i = begin; i < end; ++i) {
    const auto start = [&](size_t argument, int64_t count) {
      return static_cast<double*>(pointers[argument]) + i * count;
    };
    Work({{start(0, n * n), n, n},
          {start(1, n * columns), n, columns},
          {start(2, sizes[2]), n, columns},
          {static_cast<double*>(scratch), n, n},
          sizes[3] != 0 ? static_cast<CheckReport*>(pointers[3]) : nullptr});
  }
}

KernelFunction* function_for(Prim prim) {
  switch (prim) {
    case Prim::Cholesky: return for_each_matrix<cholesky>;
    case Prim::Solve: return for_each_matrix<solve>;
    case Prim::SolveLower: return for_each_matrix<solve_lower>;
    default: return for_each_matrix<log_det>;
  }
}

}  // namespace

KernelCode emit_factorization(const KernelSource& source) {
  using enum PointerArgument::Kind;
  const OpId id = source.kernel.ops[0];
  const Op& op = source.program.ops[id];
  const Shape& shape = op.reads.back().view.sizes;
  const size_t batch_axes = shape.size() - 2;
  const Dim& n = shape[batch_axes];
  const bool raises = std::get<bool>(op.value);

  KernelCode code{.host_function = function_for(op.prim)};
  code.pointers = {{Memory, op.reads[0].source}, {Memory, op.reads.back().source}, {Memory, id}};
  if (raises) code.pointers.push_back({Report, id});
  code.sizes = {n, shape.back(), product(std::span(op.space).subspan(batch_axes)), raises ? 1 : 0};
  code.tasks = product(std::span(shape).first(batch_axes));
  code.scratch_bytes = round_up(n * n * sizeof(double), Buffer::alignment);
  code.work = code.tasks * n * n * (n + shape.back());
  return code;
}

}  // namespace gradfuse::detail::native
