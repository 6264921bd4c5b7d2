#pragma once

#include <gradfuse/dim.h>

#include "backends/cpu/options.h"
#include "codegen/loop/loop_ir.h"
#include "codegen/target.h"

/// The routines that all contractions share. Sizes and strides are arguments, in elements.
namespace gradfuse::detail::cpu {

/// The block of a product that stays in registers.
struct Tile {
  loop::Scalar scalar;
  int lanes;
  int rows;
  int vectors;
  /// Whether tables give the offset of each row and each step of depth in the left operand.
  bool by_tables = false;

  int columns() const { return lanes * vectors; }
};

/// The tile that takes the fewest cycles for a result of this size.
Tile choose_tile(const Shape& shape, loop::Scalar scalar, const Target& target);

/// The arguments of `multiply_routine`.
struct MultiplyArguments {
  loop::Value a, b, c;
  /// The strides of `a`, or its tables of offsets.
  loop::Value a_rows, a_depths;
  /// Rows past `rows` are not read, but whole tiles of `c` are written.
  loop::Value rows, columns, depth;

  /// `b` is read in panels, each as wide as a tile. These are the strides from one panel to the
  /// next, and from one step of depth to the next within a panel.
  loop::Value b_panel_stride, b_depth_stride;
  loop::Value c_row_stride;
  /// Whether to add to `c`, as 1 or 0.
  loop::Value accumulate;
};

/// Computes one row of tiles of `c = a b`.
loop::Function multiply_routine(const Tile& tile);
void call_multiply(loop::Value routine, const MultiplyArguments& arguments);

/// Which of the right operand's strides is 1.
enum class Packing : uint8_t { Columns, Depth, Neither };

struct PackArguments {
  loop::Value from, to;
  loop::Value depth, columns;
  loop::Value depth_stride, column_stride;
  /// At least the tile's width times `depth` rounded up to its lanes.
  loop::Value panel_stride;
};

/// Copies a block of the right operand into panels, each row-major and padded to the tile's width.
loop::Function pack_routine(const Tile& tile, Packing packing);
void call_pack(loop::Value routine, const PackArguments& arguments);

}  // namespace gradfuse::detail::cpu
