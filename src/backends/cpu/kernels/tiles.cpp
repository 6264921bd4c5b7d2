#include "backends/cpu/kernels/tiles.h"

#include <algorithm>
#include <array>
#include <bit>
#include <utility>

#include "codegen/loop/loop_values.h"
#include "core/sizes/symbolic.h"

namespace gradfuse::detail::cpu {
namespace {

using namespace loop;

constexpr int cache_line_bytes = 64;

/// A routine's arguments are a struct of values: first the pointers, and then the integers.
template <class Arguments>
using AsArray = std::array<Value, sizeof(Arguments) / sizeof(Value)>;

template <class Arguments>
Function make_routine(size_t pointers, FunctionRef<void(Builder&, const Arguments&)> body) {
  AsArray<Arguments> values;
  std::vector<Scalar> parameters(pointers, Scalar::Pointer);
  parameters.resize(values.size(), Scalar::I64);
  Builder builder(parameters);
  for (size_t i = 0; i < values.size(); ++i) values[i] = builder.argument(i);
  body(builder, std::apply([](auto... value) { return Arguments{value...}; }, values));
  return builder.finish();
}

template <class Arguments>
void call(Value routine, const Arguments& arguments) {
  const auto values = std::bit_cast<AsArray<Arguments>>(arguments);
  Values operands(values.begin(), values.end());
  operands.insert(operands.begin(), routine);
  routine.builder->emit(Opcode::Call, {}, operands);
}

/// The sums of one tile, row by row.
Values multiply_tile(Builder& builder, const Tile& tile, const MultiplyArguments& in, Value panel) {
  const Scalar scalar = tile.scalar;
  const Value zero = is_float(scalar) ? builder.real(0, scalar) : builder.integer(0, scalar);
  Values first(static_cast<size_t>(tile.rows) * static_cast<size_t>(tile.vectors),
               broadcast(zero, tile.lanes));
  // The loop also carries the offset into `a` and the address in `b`. Advancing them takes an
  // addition each, where computing them from the counter would take a multiplication.
  first.insert(first.end(), {builder.integer(0), panel});

  const auto entry = [&](Value table, Value index) {
    return builder.read(offset(table, index, Scalar::I64), {Scalar::I64});
  };
  const auto step = [&](Value k, const Values& so_far) {
    const Value running = so_far[so_far.size() - 2];
    const Value a_offset = tile.by_tables ? entry(in.a_depths, k) : running;
    const Value b = so_far.back();
    Values next;
    for (int row = 0; row < tile.rows; ++row) {
      const Value inside = min(in.rows - 1, row);
      const Value a_row =
          offset(in.a, tile.by_tables ? entry(in.a_rows, inside) : inside * in.a_rows, scalar);
      const Value a = builder.read(offset(a_row, a_offset, scalar), {scalar});
      for (int vector = 0; vector < tile.vectors; ++vector) {
        const Value part =
            builder.read(offset(b, vector * tile.lanes, scalar), {scalar, tile.lanes});
        next.push_back(multiply_add(a, part, so_far[next.size()]));
      }
    }
    next.insert(next.end(), {tile.by_tables ? running : running + in.a_depths,
                             offset(b, in.b_depth_stride, scalar)});
    return next;
  };
  Values sums = builder.fold(builder.integer(0), in.depth, builder.integer(1), first, step);
  sums.resize(sums.size() - 2);
  return sums;
}

void multiply_row_of_tiles(Builder& builder, const Tile& tile, const MultiplyArguments& in) {
  const auto one_tile = [&](Value column, const Values& panel) {
    const Values sums = multiply_tile(builder, tile, in, panel[0]);
    const auto place = [&](size_t i) {
      const auto [row, vector] = std::div(static_cast<int>(i), tile.vectors);
      const Value start =
          offset(offset(in.c, column, tile.scalar), in.c_row_stride * row, tile.scalar);
      return offset(start, vector * tile.lanes, tile.scalar);
    };
    const Values totals = builder.when(in.accumulate > 0, sums, [&] {
      Values added;
      for (const Value& sum : sums) {
        added.push_back(sum + builder.load(place(added.size()), sum.type()));
      }
      return added;
    });
    for (size_t i = 0; i < totals.size(); ++i) builder.store(place(i), totals[i]);
    return Values{offset(panel[0], in.b_panel_stride, tile.scalar)};
  };
  builder.fold(builder.integer(0), in.columns, builder.integer(tile.columns()), {in.b}, one_tile);
}

class Packer {
 public:
  Packer(Builder& builder, const Tile& tile, const PackArguments& in)
      : builder_(builder), tile_(tile), in_(in), type_{tile.scalar, tile.lanes} {}

  void emit(Packing packing) {
    if (packing == Packing::Depth) {
      for_each_vector(zero(), in_.columns, [&](Value column) { transpose_columns(column); });
    } else {
      const Value done = packing == Packing::Columns ? copy_whole_panels() : zero();
      for_each_vector(done, in_.columns, [&](Value column) {
        for_each_depth([&](Value k) {
          builder_.store(destination(k, column), load_columns(packing, k, column));
        });
      });
    }
    // Zero the padding. What is computed from it is never used, but leftover bits could be
    // subnormal numbers, which are slow to multiply.
    for_each_vector(
        rounded_columns(tile_.lanes), rounded_columns(tile_.columns()), [&](Value column) {
          const Value zeros = broadcast(convert(zero(), tile_.scalar), tile_.lanes);
          for_each_depth([&](Value k) { builder_.store(destination(k, column), zeros); });
        });
  }

 private:
  Value zero() const { return builder_.integer(0); }
  Value rounded_columns(int unit) const { return (in_.columns + (unit - 1)) / unit * unit; }

  void for_each_depth(FunctionRef<void(Value)> body) const {
    builder_.repeat(zero(), in_.depth, builder_.integer(1), body);
  }
  void for_each_vector(Value begin, Value end, FunctionRef<void(Value)> body) const {
    builder_.repeat(begin, end, builder_.integer(tile_.lanes), body);
  }

  Value destination(Value k, Value column) const {
    const Value across = column / tile_.columns() * in_.panel_stride + column % tile_.columns();
    return offset(offset(in_.to, across, tile_.scalar), k * tile_.columns(), tile_.scalar);
  }

  /// Copies the panels that are full, and returns how many columns they hold. It prefetches several
  /// rows ahead, because the processor's own prefetcher misses short runs that lie far apart.
  Value copy_whole_panels() const {
    constexpr int rows_ahead = 12;
    const Value whole = in_.columns / tile_.columns() * tile_.columns();
    for_each_depth([&](Value k) {
      const Value row = offset(in_.from, k * in_.depth_stride, tile_.scalar);
      const Value later_row = offset(row, in_.depth_stride * rows_ahead, tile_.scalar);
      const auto copy = [&](Value column, const Values& to) {
        const Value from = offset(row, column, tile_.scalar);
        for (int lane = 0; lane < tile_.columns(); lane += tile_.lanes) {
          if (lane * bytes_of(tile_.scalar) % cache_line_bytes == 0) {
            builder_.emit(Opcode::Prefetch, {}, {offset(later_row, column + lane, tile_.scalar)});
          }
          builder_.store(offset(to[0], lane, tile_.scalar),
                         builder_.read(offset(from, lane, tile_.scalar), type_));
        }
        return Values{offset(to[0], in_.panel_stride, tile_.scalar)};
      };
      builder_.fold(zero(), whole, builder_.integer(tile_.columns()),
                    {offset(in_.to, k * tile_.columns(), tile_.scalar)}, copy);
    });
    return whole;
  }

  Value load_columns(Packing packing, Value k, Value column) const {
    const Value row = offset(in_.from, k * in_.depth_stride, tile_.scalar);
    if (packing == Packing::Columns) {
      return builder_.read(offset(row, column, tile_.scalar), type_,
                           min(in_.columns - column, tile_.lanes));
    }
    const Value columns =
        min(builder_.lane_index({Scalar::I64, tile_.lanes}) + column, in_.columns - 1);
    return builder_.read(offset(row, columns * in_.column_stride, tile_.scalar), type_);
  }

  void transpose_columns(Value column) const {
    for_each_vector(zero(), in_.depth, [&](Value k) {
      Values square;
      for (int lane = 0; lane < tile_.lanes; ++lane) {
        const Value start =
            offset(in_.from, min(column + lane, in_.columns - 1) * in_.column_stride, tile_.scalar);
        square.push_back(
            builder_.read(offset(start, k, tile_.scalar), type_, min(in_.depth - k, tile_.lanes)));
      }
      transpose(square);
      for (size_t row = 0; row < square.size(); ++row) {
        const int64_t below = static_cast<int64_t>(row) * tile_.columns();
        builder_.store(offset(destination(k, column), below, tile_.scalar), square[row]);
      }
    });
  }

  Builder& builder_;
  const Tile& tile_;
  const PackArguments& in_;
  Type type_;
};

}  // namespace

Tile choose_tile(const Shape& shape, Scalar scalar, const Target& target) {
  const int64_t rows = hint(shape[shape.size() - 2]);
  const int64_t columns = hint(shape.back());
  const int lanes = target.vector_bytes / bytes_of(scalar);
  const auto cycles = [&](const Tile& tile) {
    // One step of depth is bound by its multiplications, by its loads, or by latency. With two
    // units that multiply and four cycles of latency, fewer than about 9 sums cannot keep them
    // busy.
    const int busiest = std::max({tile.rows * tile.vectors, tile.rows + tile.vectors + 2, 9});
    const int64_t down = (rows + tile.rows - 1) / tile.rows;
    const int64_t across = (columns + tile.columns() - 1) / tile.columns();
    return static_cast<double>(down) * static_cast<double>(across) * busiest;
  };
  // The sums, one row of the panel and one element of the left operand must fit in registers.
  const int widest = target.vector_registers >= 32 ? 4 : 2;
  Tile best{scalar, lanes, 6, widest};
  for (const auto& [tile_rows, vectors] :
       {std::pair(4, widest), {2 * widest, 3}, {2 * widest, 2}, {8, 1}}) {
    const Tile tile{scalar, lanes, tile_rows, vectors};
    // Each further tile is more code to compile, so it has to be clearly better.
    if (cycles(tile) < 0.85 * cycles(best)) best = tile;
  }
  return best;
}

Function multiply_routine(const Tile& tile) {
  return make_routine<MultiplyArguments>(tile.by_tables ? 5 : 3,
                                         [&](Builder& builder, const MultiplyArguments& in) {
                                           multiply_row_of_tiles(builder, tile, in);
                                         });
}

void call_multiply(Value routine, const MultiplyArguments& arguments) { call(routine, arguments); }

Function pack_routine(const Tile& tile, Packing packing) {
  return make_routine<PackArguments>(2, [&](Builder& builder, const PackArguments& in) {
    Packer(builder, tile, in).emit(packing);
  });
}

void call_pack(Value routine, const PackArguments& arguments) { call(routine, arguments); }

}  // namespace gradfuse::detail::cpu
