#include <cmath>

#include "backends/cpu/kernels/kernel_builder.h"
#include "backends/cpu/kernels/vector_axis.h"
#include "codegen/math/math.h"

// Unblocked loops over row-major matrices of `float64`, with vectors along the rows.
namespace gradfuse::detail::cpu {
namespace {

using namespace loop;
using enum Scalar;

void count(Value begin, Value end, FunctionRef<void(Value)> body) {
  begin.builder->repeat(begin, end, like(begin, 1), body);
}

struct Matrix {
  Value data, rows, columns;
  int lanes;

  Value at(Value row, ValueOrNumber auto column) const {
    return offset(offset(data, row * columns, F64), column, F64);
  }
  Value get(Value row, ValueOrNumber auto column) const {
    return data.builder->load(at(row, column), {F64});
  }
  void set(Value row, ValueOrNumber auto column, Value value) const {
    data.builder->store(at(row, column), value);
  }
  Value zero() const { return like(rows, 0); }

  /// Gives `change` the vectors of some rows from column `first` on, and stores those that it
  /// returns in the first of those rows.
  void update(const Values& starts, Value first, FunctionRef<Values(const Values&)> change) const {
    Builder& builder = *data.builder;
    builder.repeat(first, columns, builder.integer(lanes), [&](Value column) {
      const Value active = lanes == 1 ? Value() : min(columns - column, lanes);
      Values old;
      for (const Value& start : starts)
        old.push_back(builder.load(offset(start, column, F64), {F64, lanes}, active));
      const Values changed = change(old);
      for (size_t i = 0; i < changed.size(); ++i)
        builder.store(offset(starts[i], column, F64), changed[i], active);
    });
  }
  void assign(const Matrix& other) const {
    count(zero(), rows, [&](Value row) {
      update({at(row, 0), other.at(row, 0)}, zero(),
             [](const Values& old) { return Values{old[1]}; });
    });
  }
  /// Subtracts `share` of row `from` from row `to`.
  void subtract(Value to, Value share, Value from, Value first) const {
    update({at(to, 0), at(from, 0)}, first,
           [&](const Values& old) { return Values{old[0] - share * old[1]}; });
  }
  void divide(Value row, Value divisor, Value first) const {
    update({at(row, 0)}, first, [&](const Values& old) { return Values{old[0] / divisor}; });
  }
  void swap(Value a, Value b) const {
    update({at(a, 0), at(b, 0)}, zero(), [](const Values& old) { return Values{old[1], old[0]}; });
  }
};

/// One matrix of the batch.
struct Task {
  Builder& builder;
  Matrix a, b, out, scratch;
  Value n = a.rows, zero = a.zero(), one = like(n, 1);

  void only_if(Value condition, FunctionRef<void()> body) const {
    builder.when(condition, {}, [&] {
      body();
      return Values();
    });
  }

  void cholesky() const {
    const Matrix& upper = scratch;
    builder.fold(zero, n, one, {builder.integer(1, Bool)}, [&](Value i, const Values& so_far) {
      count(i, n, [&](Value j) { upper.set(i, j, a.get(j, i)); });
      count(zero, i, [&](Value k) { upper.subtract(i, upper.get(k, i), k, i); });
      const Value positive = so_far[0] & (upper.get(i, i) > 0);
      const Value root = compute(Opcode::Sqrt, upper.get(i, i));
      upper.divide(i, root, i + 1);
      upper.set(i, i, root);
      count(zero, i + 1, [&](Value j) { out.set(i, j, select(positive, upper.get(j, i), NAN)); });
      count(i + 1, n, [&](Value j) { out.set(i, j, select(positive, like(root, 0), NAN)); });
      return Values{positive};
    });
  }

  void solve_lower() const {
    out.assign(b);
    count(zero, n, [&](Value i) {
      count(zero, i, [&](Value k) { out.subtract(i, a.get(i, k), k, zero); });
      out.divide(i, a.get(i, i), zero);
    });
  }

  /// Makes the scratch the upper triangle of `a`, with partial pivoting, and does the same to the
  /// rows of `beside`, if there is one. Returns the sign of the permutation.
  Value eliminate(const Matrix* beside) const {
    const Matrix& upper = scratch;
    upper.assign(a);
    return builder.fold(zero, n, one, {builder.real(1, F64)}, [&](Value i, const Values& sign) {
      const auto size = [&](Value row) { return compute(Opcode::Abs, upper.get(row, i)); };
      const Value pivot =
          builder.fold(i + 1, n, one, {i, size(i)}, [&](Value row, const Values& best) {
            const Value own = size(row);
            return Values{select(own > best[1], row, best[0]), max(best[1], own)};
          })[0];
      only_if(pivot > i, [&] {
        upper.swap(i, pivot);
        if (beside) beside->swap(i, pivot);
      });
      const Value divisor = upper.get(i, i);
      count(i + 1, select(equal(divisor, 0), zero, n), [&](Value row) {
        const Value share = upper.get(row, i) / divisor;
        upper.subtract(row, share, i, i + 1);
        if (beside) beside->subtract(row, share, i, zero);
      });
      return Values{select(pivot > i, compute(Opcode::Neg, sign[0]), sign[0])};
    })[0];
  }

  /// `report` may be empty.
  void solve(Value report) const {
    out.assign(b);
    eliminate(&out);
    count(zero, n, [&](Value done) {
      const Value i = n - 1 - done;
      const Value pivot = scratch.get(i, i);
      if (report) builder.emit(Opcode::StoreFirst, {I64}, {report, i + 1, equal(pivot, 0)});
      count(i + 1, n, [&](Value k) { out.subtract(i, scratch.get(i, k), k, zero); });
      out.divide(i, pivot, zero);
    });
  }

  void log_det() const {
    const Values first = {eliminate(nullptr), builder.real(0, F64)};
    const Values last = builder.fold(zero, n, one, first, [&](Value i, const Values& so_far) {
      const Value pivot = scratch.get(i, i);
      const Value sign =
          select(pivot > 0, so_far[0], select(pivot < 0, like(pivot, 0) - so_far[0], 0));
      return Values{sign, so_far[1] + math::log(compute(Opcode::Abs, pivot))};
    });
    out.set(zero, 0, last[0]);
    out.set(zero, 1, last[1]);
  }
};

}  // namespace

KernelCode emit_factorization(const KernelSource& source) {
  const OpId id = source.kernel.ops[0];
  const Op& op = source.program.ops[id];
  const Shape& shape = op.reads.back().view.sizes;
  const size_t batch_axes = shape.size() - 2;
  const Dim& n = shape[batch_axes];
  const Dim batch = product(std::span(shape).first(batch_axes));

  KernelBuilder builder(source);
  const Value scratch = builder.reserve_scratch(n * n * sizeof(double));
  builder.for_each_task(batch, [&](const Values& index) {
    const auto matrix = [&](Value memory, const Dim& step, const Dim& columns) {
      return Matrix{offset(memory, index[0] * builder.size(step), F64), builder.size(n),
                    builder.size(columns),
                    std::min(lanes_for(columns, source.target), source.target.vector_bytes / 8)};
    };
    const Task task{
        builder, matrix(builder.memory(op.reads[0].source), n * n, n),
        matrix(builder.memory(op.reads.back().source), n * shape.back(), shape.back()),
        matrix(builder.memory(id), product(std::span(op.space).subspan(batch_axes)), shape.back()),
        matrix(scratch, 0, n)};
    switch (static_cast<FactorizationPrim>(op.prim)) {
      case FactorizationPrim::Cholesky: return task.cholesky();
      case FactorizationPrim::Solve:
        return task.solve(op.has_check() ? builder.report(id) : Value());
      case FactorizationPrim::SolveLower: return task.solve_lower();
      case FactorizationPrim::LogDet: return task.log_det();
    }
  });
  return builder.finish_kernel(batch * n * n * (n + shape.back()));
}

}  // namespace gradfuse::detail::cpu
