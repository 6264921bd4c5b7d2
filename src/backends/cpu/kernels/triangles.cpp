// Triangular solves. Each task copies a strip of the right-hand sides into panels, and takes it
// through the whole triangle.

#include "backends/cpu/kernels/triangles.h"

#include <algorithm>

#include "codegen/loop/conversions.h"

namespace gradfuse::detail::cpu {

using namespace loop;

void PanelLoops::count(Value begin, Value end, FunctionRef<void(Value)> body) const {
  builder_.repeat(begin, end, builder_.integer(1), body);
}

void PanelLoops::only_if(Value condition, FunctionRef<void()> body) const {
  builder_.when(condition, {}, [&] {
    body();
    return Values();
  });
}

Values PanelLoops::load(Value start) const {
  Values vectors;
  for (int i = 0; i < tile_.vectors; ++i)
    vectors.push_back(
        builder_.load(offset(start, i * tile_.lanes, tile_.scalar), {tile_.scalar, tile_.lanes}));
  return vectors;
}

void PanelLoops::store(Value start, const Values& vectors) const {
  for (int i = 0; const Value& vector : vectors)
    builder_.store(offset(start, i++ * tile_.lanes, tile_.scalar), vector);
}

void PanelLoops::for_each_panel(const Panels& x, Value row, Value columns,
                                FunctionRef<void(Value, Value)> body) const {
  builder_.fold(builder_.integer(0), columns, builder_.integer(tile_.columns()),
                {moved(x.data, row * x.row_stride)}, [&](Value column, const Values& start) {
                  body(column, start[0]);
                  return Values{moved(start[0], x.panel_stride)};
                });
}

void PanelLoops::copy_in(const StridedMatrix& from, const Panels& to, Value rows,
                         Value columns) const {
  const Type type{tile_.scalar, tile_.lanes};
  count(builder_.integer(0), rows, [&](Value row) {
    const Value source = moved(from.data, row * from.row_stride);
    for_each_panel(to, row, columns, [&](Value first, Value start) {
      builder_.repeat(
          builder_.integer(0), builder_.integer(tile_.columns()), builder_.integer(tile_.lanes),
          [&](Value lane) {
            const Value column = min(first + lane, columns - 1);
            const Value each =
                min(builder_.lane_index({Scalar::I64, tile_.lanes}) + column, columns - 1);
            const Value addresses = moved(source, each * from.column_stride);
            const Value vector =
                from.column_stride.constant() == 1
                    ? builder_.load(moved(source, column), type, min(columns - column, tile_.lanes))
                    : builder_.load(addresses, {tile_.scalar, addresses.type().lanes});
            builder_.store(moved(start, lane), broadcast(vector, tile_.lanes));
          });
    });
  });
}

void PanelLoops::copy_out(const Panels& from, Value row, Value columns, Value to,
                          FunctionRef<Value(Value, Value)> change) const {
  for_each_panel(from, row, columns, [&](Value first, Value start) {
    builder_.repeat(first, min(first + tile_.columns(), columns), builder_.integer(tile_.lanes),
                    [&](Value column) {
                      const Value vector =
                          builder_.load(moved(start, column - first), {tile_.scalar, tile_.lanes});
                      builder_.store(moved(to, column), change(vector, column),
                                     min(columns - column, tile_.lanes));
                    });
  });
}

void PanelLoops::swap_rows(const Panels& x, Value a, Value b, Value columns) const {
  for_each_panel(x, a, select(equal(a, b), like(a, 0), columns), [&](Value, Value start) {
    const Value other = moved(start, (b - a) * x.row_stride);
    const Values first = load(start);
    store(start, load(other));
    store(other, first);
  });
}

void PanelLoops::substitute(const System& in) const {
  const Value zero = builder_.integer(0);
  const Value width = builder_.integer(in.width);
  const Value sums = builder_.reserve_scratch(tile_.rows * in.width * bytes_of(tile_.scalar));
  const auto element = [&](Value row, Value column) {
    return builder_.load(moved(in.a.data, row * in.a.row_stride + column * in.a.column_stride),
                         {tile_.scalar});
  };
  builder_.repeat(zero, in.rows, builder_.integer(tile_.rows), [&](Value first) {
    const Value rows = min(in.rows - first, tile_.rows);
    call_routine<MultiplyArguments>(
        in.multiply, {moved(in.a.data, first * in.a.row_stride), in.x.data, sums, in.a.row_stride,
                      in.a.column_stride, rows, in.columns, first, in.x.panel_stride,
                      in.x.row_stride, width, zero});
    count(first, first + rows, [&](Value row) {
      const Value diagonal = element(row, row);
      const Value divisor = select(in.is_unit, like(diagonal, 1), diagonal);
      for_each_panel(in.x, row, in.columns, [&](Value column, Value start) {
        Values rest = load(start);
        const Values earlier = load(moved(sums, (row - first) * width + column));
        for (size_t i = 0; i < rest.size(); ++i) rest[i] = rest[i] - earlier[i];
        rest = builder_.fold(first, row, builder_.integer(1), rest, [&](Value k, Values so_far) {
          const Value share = compute(Opcode::Neg, element(row, k));
          const Values solved = load(moved(start, (k - row) * in.x.row_stride));
          for (size_t i = 0; i < so_far.size(); ++i)
            so_far[i] = multiply_add(share, solved[i], so_far[i]);
          return so_far;
        });
        for (Value& vector : rest) vector = vector / divisor;
        store(start, rest);
      });
    });
  });
}

namespace {

/// A strip's row takes about this many bytes. A thousand such rows stay in the second cache, and
/// each element of the triangle then serves several vectors.
constexpr int64_t bytes_of_solved_row = 256;

class SolveKernel {
 public:
  explicit SolveKernel(const KernelSource& source)
      : id_(source.kernel.ops[0]),
        op_(source.program.ops[id_]),
        batch_axes_(op_.space.size() - 2),
        target_(source.target),
        tile_(choose_tile(op_.space, register_scalar(op_.dtype), source.target)),
        width_(hint(round_up(std::clamp<int64_t>(hint(op_.space.back()), 1,
                                                 bytes_of_solved_row / bytes_of(tile_.scalar)),
                             tile_.columns()))),
        builder_(source),
        loops_(builder_, tile_) {}

  KernelCode emit() {
    const Dim& rows = op_.space[batch_axes_];
    rows_ = builder_.size(rows);
    // One more row keeps the panels out of each other's sets of the cache.
    const Panels x{builder_.reserve_scratch((rows + 1) * width_ * bytes_of(tile_.scalar)),
                   builder_.integer(tile_.columns()), (rows_ + 1) * tile_.columns()};
    Shape counts(op_.space.begin(), op_.space.end() - 2);
    counts.push_back(divide_up(op_.space.back(), width_));
    builder_.for_each_task(counts, [&](Values task) {
      const Value first = task.back() * width_;
      const Value columns = min(builder_.size(op_.space.back()) - first, width_);
      task.pop_back();
      StridedMatrix b = matrix(1, task);
      b.data = loops_.moved(b.data, first * b.column_stride);
      loops_.copy_in(b, x, rows_, columns);
      const PanelLoops::System lower{matrix(0, task),
                                     builder_.integer(0, Scalar::Bool),
                                     x,
                                     rows_,
                                     columns,
                                     builder_.routine(multiply_routine(tile_, target_)),
                                     width_};
      op_.prim == Prim::Solve ? solve_with_factors(lower, task) : loops_.substitute(lower);
      loops_.count(builder_.integer(0), rows_, [&](Value row) {
        Values corner = task;
        corner.insert(corner.end(), {row, first});
        loops_.copy_out(
            x, row, columns,
            builder_.address(builder_.memory(id_), op_.dtype, View::row_major(op_.space), corner),
            [](Value vector, Value) { return vector; });
      });
    });
    return builder_.finish_kernel(product(counts) * rows * (rows + 16) * (width_ / tile_.lanes));
  }

 private:
  Value start_of(size_t operand, DType dtype, const Values& task) {
    return builder_.address(builder_.memory(op_.reads[operand].source), dtype,
                            op_.reads[operand].view, task);
  }

  StridedMatrix matrix(size_t operand, const Values& task) {
    const Shape& strides = op_.reads[operand].view.strides;
    return {start_of(operand, op_.dtype, task), builder_.size(strides[batch_axes_]),
            builder_.size(strides.back())};
  }

  void solve_with_factors(PanelLoops::System in, const Values& task) {
    const Value zero = builder_.integer(0);
    const bool is_transposed = op_.solve.is_transposed;
    if (is_transposed) std::swap(in.a.row_stride, in.a.column_stride);
    const Value diagonal_stride = in.a.row_stride + in.a.column_stride;
    const auto swap_rows = [&](Value step) {
      const Value row = is_transposed ? rows_ - 1 - step : step;
      const Value place =
          offset(start_of(2, int64, task), row * builder_.size(op_.reads[2].view.strides.back()),
                 Scalar::I64);
      loops_.swap_rows(in.x, row, builder_.load(place, {Scalar::I64}), in.columns);
    };
    if (!is_transposed) loops_.count(zero, rows_, swap_rows);
    // An upper triangle is a lower one, if both axes run backwards.
    loops_.count(zero, builder_.integer(2), [&](Value pass) {
      const Value start = pass * (rows_ - 1);
      const Value sign = like(pass, 1) - pass * 2;
      PanelLoops::System own = in;
      own.a = {loops_.moved(in.a.data, start * diagonal_stride), sign * in.a.row_stride,
               sign * in.a.column_stride};
      own.x = {loops_.moved(in.x.data, start * in.x.row_stride), sign * in.x.row_stride,
               in.x.panel_stride};
      own.is_unit = equal(pass, is_transposed ? 1 : 0);
      loops_.substitute(own);
    });
    if (is_transposed) loops_.count(zero, rows_, swap_rows);
    if (!op_.has_check()) return;
    // The last report stands, so this goes from the last pivot to the first.
    loops_.count(zero, rows_, [&](Value step) {
      const Value pivot = builder_.load(
          loops_.moved(in.a.data, (rows_ - 1 - step) * diagonal_stride), {tile_.scalar});
      builder_.emit(Opcode::StoreFirst, {Scalar::I64},
                    {builder_.report(id_), rows_ - step, equal(pivot, 0)});
    });
  }

  OpId id_;
  const Op& op_;
  size_t batch_axes_;
  const Target& target_;
  Tile tile_;
  int64_t width_;
  KernelBuilder builder_;
  PanelLoops loops_;
  Value rows_;
};

}  // namespace

KernelCode emit_solve(const KernelSource& source) { return SolveKernel(source).emit(); }

}  // namespace gradfuse::detail::cpu
