#pragma once

#include "backends/cpu/kernels/kernel_builder.h"
#include "backends/cpu/kernels/products/tiles.h"

/// What factorisations and solves share: blocks of a matrix in scratch memory, and substitution.
namespace gradfuse::detail::cpu {

/// Elements of a matrix with any strides.
struct StridedMatrix {
  loop::Value data, row_stride, column_stride;
};

/// Rows whose length is padded to whole panels, each as wide as a tile. The strides are in
/// elements.
struct Panels {
  loop::Value data, row_stride, panel_stride;
};

/// Generates loops over `Panels`, for one tile.
class PanelLoops {
 public:
  PanelLoops(KernelBuilder& builder, const Tile& tile) : builder_(builder), tile_(tile) {}

  void count(loop::Value begin, loop::Value end, FunctionRef<void(loop::Value)> body) const;
  void only_if(loop::Value condition, FunctionRef<void()> body) const;
  loop::Value moved(loop::Value pointer, loop::Value elements) const {
    return offset(pointer, elements, tile_.scalar);
  }

  /// One row of one panel.
  loop::Values load(loop::Value start) const;
  void store(loop::Value start, const loop::Values& vectors) const;

  /// Runs `body(first column, start)` for each panel of a row that has some of `columns`.
  void for_each_panel(const Panels& x, loop::Value row, loop::Value columns,
                      FunctionRef<void(loop::Value, loop::Value)> body) const;

  /// Copies a block in. The padding gets zeros or copies.
  void copy_in(const StridedMatrix& from, const Panels& to, loop::Value rows,
               loop::Value columns) const;
  /// Copies one row out, with `change(vector, its first column)` in place of each vector.
  void copy_out(const Panels& from, loop::Value row, loop::Value columns, loop::Value to,
                FunctionRef<loop::Value(loop::Value, loop::Value)> change) const;
  void swap_rows(const Panels& x, loop::Value a, loop::Value b, loop::Value columns) const;

  /// Solves `a x = b` in place for the lower triangle of `a`, whose diagonal counts as ones if
  /// `is_unit` holds. All but a few products for each row are those of `multiply`, the tile's
  /// routine. `width` bounds `columns`.
  struct System {
    StridedMatrix a;
    loop::Value is_unit;
    Panels x;
    loop::Value rows, columns, multiply;
    int64_t width;
  };
  void substitute(const System& in) const;

 private:
  KernelBuilder& builder_;
  Tile tile_;
};

}  // namespace gradfuse::detail::cpu
