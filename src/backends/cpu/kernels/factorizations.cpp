// Cholesky and LU, blocked on the routine that contractions multiply tiles with.
//
// The matrix is copied into *strips* of a few dozen columns, each row-major. In phase p, every
// strip from p on subtracts its product with the finished strip p - 1, and strip p then factorises
// itself, panel by panel. So the strips of a phase are independent tasks, and no thread waits for a
// panel.

#include "backends/cpu/kernels/factorizations.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "backends/cpu/kernels/triangles.h"
#include "codegen/loop/conversions.h"

namespace gradfuse::detail::cpu {
namespace {

using namespace loop;

/// The columns of a strip, and so the depth of the products. A wider one would leave the first
/// cache, and a narrower one would store each tile too often.
constexpr int64_t columns_of_strip = 48;
/// A smaller matrix, or one of so many, is a single task. It then needs only scratch memory.
constexpr int64_t least_shared_side = 128, least_unshared_batch = 16;

struct StripLayout {
  StripLayout(const Shape& shape, DType dtype, const Target& target)
      : side(shape.back()), batch(shape.begin(), shape.end() - 2) {
    // All symbolic sizes within a power of two share their code.
    const auto typical =
        static_cast<int64_t>(side.is_symbolic() ? std::bit_ceil(static_cast<uint64_t>(hint(side)))
                                                : static_cast<uint64_t>(hint(side)));
    tile = choose_tile({typical, typical}, register_scalar(dtype), target);
    width = hint(round_up(std::clamp<int64_t>(typical, 1, columns_of_strip), tile.columns()));
    strips = divide_up(side, width);
    rows = round_up(side, tile.columns()) + tile.rows;
    is_shared = typical > least_shared_side && hint(product(batch)) < least_unshared_batch;
  }

  Dim elements() const { return strips * rows * width; }

  Dim side;
  Shape batch;
  Tile tile{};
  int64_t width = 0;
  /// A strip has spare rows, since products write whole tiles.
  Dim strips, rows;
  /// Whether the threads share out the strips of each matrix.
  bool is_shared = false;
};

class FactorizationKernel {
 public:
  explicit FactorizationKernel(const KernelSource& source)
      : id_(source.kernel.ops[0]),
        op_(source.program.ops[id_]),
        layout_(op_.space, op_.dtype, source.target),
        tile_(layout_.tile),
        builder_(source),
        loops_(builder_, tile_),
        zero_(builder_.integer(0)),
        side_(builder_.size(layout_.side)),
        width_(builder_.integer(layout_.width)),
        strips_(builder_.size(layout_.strips)),
        packed_(builder_.reserve_scratch(layout_.width * layout_.width * bytes_of(tile_.scalar))),
        multiply_(builder_.routine(multiply_routine(tile_, source.target))) {}

  KernelCode emit() {
    const Dim phases = layout_.strips + 1;
    Shape counts = layout_.batch;
    if (layout_.is_shared) {
      counts.insert_at(0, phases);
      counts.push_back(layout_.strips);
    }
    builder_.for_each_task(counts, [&](const Values& task) {
      if (layout_.is_shared) {
        matrix_.assign(task.begin() + 1, task.end() - 1);
        workspace_ = address(op_.reads[1].source, op_.dtype, layout_.elements());
        return run_task(task[0], task.back());
      }
      matrix_ = task;
      workspace_ = builder_.reserve_scratch(layout_.elements() * bytes_of(tile_.scalar));
      loops_.count(zero_, builder_.size(phases), [&](Value phase) {
        loops_.count(zero_, strips_, [&](Value number) { run_task(phase, number); });
      });
    });
    const Dim& side = layout_.side;
    KernelCode code =
        builder_.finish_kernel(product(layout_.batch) * side * side * (side / tile_.lanes / 2 + 8));
    if (layout_.is_shared) code.phases = phases;
    return code;
  }

 private:
  bool is_lu() const { return op_.prim == Prim::Lu; }

  /// This matrix's part of memory that has `elements` for each.
  Value address(OpId memory, DType dtype, const Dim& elements) {
    Shape shape = layout_.batch;
    shape.push_back(elements);
    return builder_.address(builder_.memory(memory), dtype, View::row_major(shape), matrix_);
  }

  Value pivot_address(Value row) {
    return offset(address(op_.reads[2].source, int64, layout_.side), row, Scalar::I64);
  }
  Value strip_at(Value strip) {
    return loops_.moved(workspace_, strip * builder_.size(layout_.rows * layout_.width));
  }
  Value row_of(Value column, Value row) const { return loops_.moved(column, row * width_); }
  Panels panels(Value start) { return {start, width_, builder_.integer(tile_.columns())}; }
  Value columns_of(Value strip) const { return min(side_ - strip * width_, width_); }
  Value element(Value column, Value row) {
    return builder_.load(row_of(column, row), {tile_.scalar});
  }

  void run_task(Value phase, Value number) {
    loops_.only_if(equal(phase, 0), [&] { copy_in(number); });
    loops_.only_if(phase + number < strips_, [&] { advance(phase, phase + number); });
    loops_.only_if(equal(phase, strips_), [&] { copy_out(number); });
  }

  void copy_in(Value strip) {
    const auto& [source, view] = op_.reads[0];
    Values corner = matrix_;
    corner.insert(corner.end(), {zero_, strip * width_});
    const StridedMatrix from{builder_.address(builder_.memory(source), op_.dtype, view, corner),
                             builder_.size(view.strides[matrix_.size()]),
                             builder_.size(view.strides.back())};
    loops_.copy_in(from, panels(strip_at(strip)), side_, columns_of(strip));
    // Nothing uses what the spare rows hold, but subnormal numbers there would be slow.
    builder_.repeat(side_ * width_, builder_.size(layout_.rows) * width_,
                    builder_.integer(tile_.lanes), [&](Value i) {
                      builder_.store(loops_.moved(strip_at(strip), i),
                                     broadcast(builder_.real(0, tile_.scalar), tile_.lanes));
                    });
  }

  void copy_out(Value strip) {
    const Panels own = panels(strip_at(strip));
    const Value first = strip * width_;
    const Value result = loops_.moved(address(id_, op_.dtype, layout_.side * layout_.side), first);
    if (is_lu()) swap_rows(strip, first + width_, side_);
    loops_.count(zero_, side_, [&](Value row) {
      const Value diagonal =
          is_lu() ? Value() : element(loops_.moved(strip_at(row / width_), row % width_), row);
      loops_.copy_out(own, row, columns_of(strip), loops_.moved(result, row * side_),
                      [&](Value vector, Value column) {
                        if (is_lu()) return vector;
                        const Value lower =
                            select(lanes_from(first + column - row) <= 0, vector, 0);
                        return select(is_nan(diagonal), diagonal, lower);
                      });
    });
  }

  /// `first`, `first + 1`, and so on, as integers of the elements' size.
  Value lanes_from(Value first) {
    const Scalar integer = bytes_of(tile_.scalar) == 8 ? Scalar::I64 : Scalar::I32;
    return builder_.lane_index({integer, tile_.lanes}) + convert(first, integer);
  }

  void swap_rows(Value strip, Value begin, Value end) {
    loops_.count(begin, end, [&](Value row) {
      loops_.swap_rows(panels(strip_at(strip)), row,
                       builder_.load(pivot_address(row), {Scalar::I64}), columns_of(strip));
    });
  }

  /// The first step subtracts the product with the last finished strip. In the strip that is to be
  /// finished, each further step does so with the panel that the step before has finished.
  void advance(Value phase, Value strip) {
    const Value is_next = equal(strip, phase);
    const Value panel = builder_.integer(tile_.columns());
    if (is_lu()) swap_rows(strip, max(phase - 1, 0) * width_, phase * width_);
    builder_.repeat(zero_, select(is_next, columns_of(strip), 1), panel, [&](Value column) {
      const Value is_inner = column > 0;
      const Value target = loops_.moved(strip_at(strip), column);
      const Value diagonal = strip * width_ + column;
      loops_.only_if(is_inner | (phase > 0), [&] {
        const Value source =
            select(is_inner, loops_.moved(target, zero_ - panel), strip_at(phase - 1));
        const Value depth = select(is_inner, panel, width_);
        subtract_product(source, target, depth, is_lu() ? phase * width_ + column : diagonal,
                         columns_of(strip) - column);
      });
      loops_.only_if(is_next, [&] { factorize_panel(strip, target, diagonal); });
    });
  }

  /// Subtracts from the rows of `target` from `top` on the product of those of `source`, which is
  /// `depth` wide, and the part of the upper factor that lies above `target`.
  void subtract_product(Value source, Value target, Value depth, Value top, Value columns) {
    const Value one = builder_.integer(1);
    const Panels packed{packed_, builder_.integer(tile_.columns()), width_ * tile_.columns()};
    StridedMatrix upper{row_of(source, top), one, width_};
    if (is_lu()) {
      upper = {row_of(target, top - depth), width_, one};
      loops_.substitute({{row_of(source, top - depth), width_, one},
                         builder_.integer(1, Scalar::Bool),
                         panels(upper.data),
                         depth,
                         columns,
                         multiply_,
                         layout_.width});
    }
    loops_.copy_in(upper, packed, depth, columns);
    loops_.count(zero_, depth, [&](Value row) {
      loops_.for_each_panel(packed, row, columns, [&](Value, Value start) {
        Values vectors = loops_.load(start);
        for (Value& vector : vectors) vector = compute(Opcode::Neg, vector);
        loops_.store(start, vectors);
      });
    });
    builder_.repeat(top, side_, builder_.integer(tile_.rows), [&](Value row) {
      call_routine<MultiplyArguments>(
          multiply_, {row_of(source, row), packed_, row_of(target, row), width_, one,
                      min(side_ - row, tile_.rows), columns, depth, packed.panel_stride,
                      packed.row_stride, width_, one});
    });
  }

  /// Finds the pivot of a column and brings it to `row`.
  void choose_pivot(Value strip, Value column, Value row) {
    const auto size = [&](Value at) { return compute(Opcode::Abs, element(column, at)); };
    const Value pivot = builder_.fold(
        row + 1, side_, builder_.integer(1), {row, size(row)}, [&](Value at, const Values& best) {
          const Value own = size(at);
          return Values{select(own > best[1], at, best[0]), max(best[1], own)};
        })[0];
    builder_.store(pivot_address(row), pivot);
    swap_rows(strip, row, row + 1);
  }

  /// Takes the root of a column's diagonal element, and returns where the row of the upper factor
  /// is. A NaN in its place spreads to every later row.
  Value take_root(Value column, Value row, Value diagonal) {
    const Value square = element(column, row);
    const Value root = select(square > 0, compute(Opcode::Sqrt, square), NAN);
    loops_.count(zero_, builder_.integer(tile_.columns()), [&](Value i) {
      builder_.store(loops_.moved(packed_, i), element(column, diagonal + i) / root);
    });
    builder_.store(row_of(column, row), root);
    return packed_;
  }

  /// Unblocked elimination in the panel at `start`, whose first column meets the diagonal in the
  /// row `diagonal`.
  void factorize_panel(Value strip, Value start, Value diagonal) {
    loops_.count(zero_, min(side_ - diagonal, tile_.columns()), [&](Value j) {
      const Value column = loops_.moved(start, j);
      const Value row = diagonal + j;
      if (is_lu()) choose_pivot(strip, column, row);
      const Values upper =
          loops_.load(is_lu() ? row_of(start, row) : take_root(column, row, diagonal));
      const Value divisor = element(column, row);
      loops_.count(row + 1, select(equal(divisor, 0), zero_, side_), [&](Value below) {
        const Value share = element(column, below) / divisor;
        Values vectors = loops_.load(row_of(start, below));
        for (int i = 0; Value & vector : vectors) {
          const Value place = lanes_from(like(j, i * tile_.lanes) - j);
          const Value rest =
              multiply_add(compute(Opcode::Neg, share), upper[static_cast<size_t>(i++)], vector);
          vector = select(place > 0, rest, select(equal(place, 0), share, vector));
        }
        loops_.store(row_of(start, below), vectors);
      });
    });
  }

  OpId id_;
  const Op& op_;
  StripLayout layout_;
  Tile tile_;
  KernelBuilder builder_;
  PanelLoops loops_;
  Value zero_, side_, width_, strips_, packed_, multiply_, workspace_;
  /// The index of the matrix in the batch.
  Values matrix_;
};

}  // namespace

Dim factorization_workspace(const Shape& shape, DType dtype, const Target& target) {
  const StripLayout layout(shape, dtype, target);
  return layout.is_shared ? product(layout.batch) * layout.elements() : 1;
}

KernelCode emit_factorization(const KernelSource& source) {
  return FactorizationKernel(source).emit();
}

}  // namespace gradfuse::detail::cpu
