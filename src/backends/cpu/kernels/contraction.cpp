#include <algorithm>

#include "backends/cpu/kernels/blocking.h"
#include "backends/cpu/kernels/kernel_builder.h"
#include "backends/cpu/kernels/tiles.h"
#include "backends/cpu/kernels/vector_axis.h"
#include "codegen/loop/conversions.h"
#include "core/allocator.h"

// Generates the kernel for a matrix product: loops over blocks, which call the shared routines of
// tiles.h. *Depth* is the axis that the product sums over. To *pack* is to copy a block of the
// right operand into panels, each one tile wide, so that the inner loop reads consecutive memory.

namespace gradfuse::detail::cpu {
namespace {

using namespace loop;

/// A right operand this small fits in a typical first cache as it is, so packing gains nothing.
constexpr int64_t largest_unpacked_bytes = int64_t{16} << 10;
/// A smaller product saves too little time to be worth compiling a second tile for its last rows.
constexpr int64_t least_products_for_two_tiles = 100'000;

/// Packs a block of `from`, whose strides it adds to the arguments.
void pack_block(KernelBuilder& builder, const Tile& tile, const View& from, PackArguments in) {
  const Dim& depth_stride = from.strides[from.strides.size() - 2];
  const Dim& column_stride = from.strides.back();
  Packing packing = is(depth_stride, 1) ? Packing::Depth : Packing::Neither;
  if (is(column_stride, 1)) packing = Packing::Columns;
  in.depth_stride = builder.size(depth_stride);
  in.column_stride = builder.size(column_stride);
  call_pack(builder.routine(pack_routine(tile, packing)), in);
}

/// Each task computes one block of the result. It packs the right operand one block of depth at a
/// time, and runs the epilogue on each row of tiles as soon as that is complete.
class Contraction {
 public:
  Contraction(const KernelSource& source, const PlanOptions& options)
      : source_(source),
        id_(source.kernel.contraction.value_or(0)),
        op_(source.program.ops[id_]),
        a_(op_.reads[0].view),
        b_(op_.reads[1].view),
        row_axis_(op_.space.size() - 2),
        column_axis_(row_axis_ + 1),
        tile_(choose_tile(op_.space, register_scalar(op_.dtype), source.target)),
        blocks_(choose_blocking(op_.space, a_.sizes.back(), tile_, source.target.caches, options)),
        builder_(source) {
    tile_.by_tables = op_.reads.size() > 2;
  }

  KernelCode emit() {
    const auto item = static_cast<int64_t>(itemsize(op_.dtype));
    // Rows or panels a power of two apart would share a few sets of the cache.
    const int64_t padding = static_cast<int64_t>(Buffer::alignment) / item;
    sums_stride_ = blocks_.columns.size + padding;
    panel_stride_ = blocks_.depth.size * tile_.columns() + padding;
    sums_ = builder_.reserve_scratch((in_one_pass() ? tile_.rows : blocks_.rows.size) *
                                     sums_stride_ * item);
    if (packs())
      packed_ =
          builder_.reserve_scratch(blocks_.columns.size / tile_.columns() * panel_stride_ * item);

    Shape counts = op_.space;
    counts[row_axis_] = blocks_.rows.count;
    counts[column_axis_] = blocks_.columns.count;
    builder_.for_each_task(counts, [&](const Values& task) { emit_block(task); });

    Dim cost = blocks_.depth.extent;
    for (const OpId id : source_.kernel.ops) cost = cost + KernelBuilder::cost(op(id));
    return builder_.finish_kernel(product(op_.space) / tile_.lanes * cost);
  }

 private:
  const Op& op(OpId id) const { return source_.program.ops[id]; }
  bool in_one_pass() const { return is(blocks_.depth.count, 1); }

  /// Whether a separate `Pack` op has already packed the right operand.
  bool is_packed() const { return op(op_.reads[1].source).kind == OpKind::Pack; }
  /// Whether this kernel packs the right operand. It reads it in place instead if its rows are
  /// contiguous and fill whole tiles, and it is a single panel, small, or used by few rows.
  bool packs() const {
    if (is_packed()) return false;
    if (!is(b_.strides[column_axis_], 1) ||
        !divide_exactly(blocks_.columns.extent, tile_.columns())) {
      return true;
    }
    if (is(b_.strides[row_axis_], tile_.columns())) return false;
    const int64_t bytes =
        hint(blocks_.depth.extent) * hint(blocks_.columns.extent) * bytes_of(tile_.scalar);
    return bytes > largest_unpacked_bytes && hint(blocks_.rows.extent) > int64_t{2} * tile_.rows;
  }

  /// A tile with fewer rows, for those left over after the last whole tile. It is more code to
  /// compile, so it is used only if it saves at least a fortieth of the rows.
  std::optional<Tile> tile_for_last_rows() const {
    const Dim& rows = blocks_.rows.extent;
    Tile tile = tile_;
    tile.rows = static_cast<int>(hint(round_up(hint(rows) % tile_.rows, 2)));
    const bool pays =
        40 * int64_t{tile_.rows - tile.rows} >= hint(rows) &&
        hint(product(op_.space) * blocks_.depth.extent) >= least_products_for_two_tiles;
    return !rows.is_symbolic() && tile.rows > 0 && pays ? std::optional(tile) : std::nullopt;
  }

  /// How much of the block that starts at `start` is inside its axis.
  Value length(const Blocks& blocks, Value start) {
    if (is(blocks.count, 1)) return builder_.size(blocks.extent);
    if (same(blocks.size * blocks.count, blocks.extent)) return builder_.size(blocks.size);
    return min(builder_.size(blocks.extent) - start, builder_.size(blocks.size));
  }

  Value operand_at(size_t operand, Values index, Value row, Value column) {
    index[row_axis_] = row;
    index[column_axis_] = column;
    const Read& read = op_.reads[operand];
    return builder_.address(builder_.memory(read.source), op_.dtype, read.view, index);
  }

  /// The left operand's stride along an axis, or its table of offsets from `start` on.
  Value left_steps(size_t axis, Value start) {
    if (!tile_.by_tables) return builder_.size(a_.strides[axis]);
    return offset(builder_.memory(op_.reads[2 + axis - row_axis_].source), start, Scalar::I64);
  }

  void emit_block(const Values& task) {
    const Value first_row = task[row_axis_] * builder_.size(blocks_.rows.size);
    const Value first_column = task[column_axis_] * builder_.size(blocks_.columns.size);
    const Value rows = length(blocks_.rows, first_row);
    const Value multiply = builder_.routine(multiply_routine(tile_));
    const std::optional<Tile> last = tile_for_last_rows();
    const Value multiply_last = last ? builder_.routine(multiply_routine(*last)) : Value();
    // A product with no depth still has a result.
    const Value passes = blocks_.depth.count.is_symbolic()
                             ? max(builder_.size(blocks_.depth.count), 1)
                             : builder_.size(blocks_.depth.count);

    builder_.repeat(builder_.integer(0), passes, builder_.integer(1), [&](Value pass) {
      const Value k = pass * builder_.size(blocks_.depth.size);
      MultiplyArguments in =
          prepare_right(operand_at(1, task, k, first_column), length(blocks_.depth, k),
                        length(blocks_.columns, first_column));
      in.accumulate = min(pass, 1);
      builder_.repeat(builder_.integer(0), rows, builder_.integer(tile_.rows), [&](Value row) {
        Values corner = task;
        corner[row_axis_] = first_row + row;
        corner[column_axis_] = first_column;
        in.a = operand_at(0, task, first_row + row, k);
        in.a_rows = left_steps(row_axis_, first_row + row);
        in.a_depths = left_steps(column_axis_, k);
        in.c =
            in_one_pass() ? sums_ : offset(sums_, row * builder_.size(sums_stride_), tile_.scalar);
        in.rows = min(rows - row, tile_.rows);
        call_multiply(last ? select(in.rows <= last->rows, multiply_last, multiply) : multiply, in);

        const Value complete =
            in_one_pass() ? in.rows : select(equal(pass + 1, passes), in.rows, 0);
        emit_epilogue(corner, in.c, complete, in.columns);
      });
    });
  }

  /// Packs a block of the right operand if need be, and gives the arguments that follow from it.
  MultiplyArguments prepare_right(Value block, Value depth, Value columns) {
    MultiplyArguments in{};
    in.depth = depth;
    in.columns = columns;

    in.c_row_stride = builder_.size(sums_stride_);
    const bool packed = packs();
    in.b = packed ? packed_ : block;
    in.b_panel_stride =
        builder_.size(packed ? panel_stride_ : b_.strides[column_axis_] * tile_.columns());
    in.b_depth_stride = builder_.size(packed ? tile_.columns() : b_.strides[row_axis_]);
    if (!packed) return in;

    pack_block(builder_, tile_, b_, {block, packed_, depth, columns, {}, {}, in.b_panel_stride});
    return in;
  }

  void emit_epilogue(const Values& corner, Value sums, Value rows, Value columns) {
    const int lanes = std::min(tile_.lanes, lanes_for(blocks_.columns.extent, source_.target));
    builder_.repeat(builder_.integer(0), rows, builder_.integer(1), [&](Value row) {
      const Value row_sums = offset(sums, row * builder_.size(sums_stride_), tile_.scalar);
      const VectorRange range{builder_.integer(0), columns, blocks_.columns.extent, lanes,
                              source_.kernel.ops};
      builder_.fold_vectors(range, {}, [&](Value column, Value active, const Values&) {
        Position at{corner, column_axis_, lanes, active};
        at.index[row_axis_] = corner[row_axis_] + row;
        at.index[column_axis_] = corner[column_axis_] + column;
        const Value sum =
            builder_.load(offset(row_sums, column, tile_.scalar), {tile_.scalar, lanes});
        builder_.define(id_, sum, at);
        for (const OpId id : source_.kernel.ops) {
          if (id != id_) builder_.emit_op(id, at);
        }
        return Values();
      });
    });
  }

  const KernelSource& source_;
  OpId id_;
  const Op& op_;
  const View& a_;
  const View& b_;
  size_t row_axis_;
  size_t column_axis_;
  Tile tile_;
  Blocking blocks_;
  KernelBuilder builder_;
  Dim sums_stride_, panel_stride_;
  Value sums_, packed_;
};

}  // namespace

KernelCode emit_packing(const KernelSource& source) {
  const OpId id = source.kernel.ops[0];
  const Op& op = source.program.ops[id];
  const auto& [from, view] = op.reads[0];
  const Scalar scalar = register_scalar(op.dtype);
  const int lanes = source.target.vector_bytes / bytes_of(scalar);
  const auto width = static_cast<int>(hint(op.space.back()));
  const size_t panel = view.sizes.size() - 2;

  KernelBuilder builder(source);
  builder.for_each_task(Shape(op.space.begin(), op.space.end() - 2), [&](const Values& task) {
    const Value column = task[panel] * width;
    Values corner = task;
    corner[panel] = builder.integer(0);
    corner.push_back(column);
    pack_block(builder, {scalar, lanes, 1, width / lanes}, view,
               {builder.address(builder.memory(from), op.dtype, view, corner),
                builder.address(builder.memory(id), op.dtype, View::row_major(op.space), task),
                builder.size(view.sizes[panel]),
                min(builder.size(view.sizes.back()) - column, width),
                {},
                {},
                builder.integer(0)});
  });
  return builder.finish_kernel(product(op.space) / lanes * 4);
}

KernelCode emit_contraction(const KernelSource& source, const PlanOptions& options) {
  return Contraction(source, options).emit();
}

}  // namespace gradfuse::detail::cpu
