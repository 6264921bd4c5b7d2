#pragma once

#include <gradfuse/operand.h>

#include <memory>
#include <span>
#include <string_view>

#include "core/tensor_type.h"
#include "ir/checks.h"

namespace gradfuse::detail {

class Subgraph;

/// The operations of a graph. None broadcasts or promotes, and axes are never negative. A comment
/// gives the operands in brackets, and then the attributes.
enum class Prim : uint8_t {
  Input,     // dtype, sizes: the type
  Constant,  // dtype, sizes: the type; value: every element
  Size,      // sizes: one size, which becomes a 0-d int64
  Iota,      // sizes: one length; gives 0, 1, 2, ... as int64

  Alias,       // The same value under a new id.
  Detach,      // The same value, with no gradient.
  Reassigned,  // (value, other): the value, whose gradient goes to the other, such as a variable's
               // first read
  Contiguous,  // The same value, in row-major memory.

  Cast,  // dtype
  Neg,
  Abs,
  Relu,
  Sqrt,
  Floor,
  Round,  // Ties go to the even neighbour.
  Exp,
  Expm1,
  Log,
  Log1p,
  Sin,
  Cos,
  Tan,
  Asin,
  Acos,
  Sinh,
  Cosh,
  Tanh,
  Erf,
  Sigmoid,
  Add,
  Sub,
  Mul,
  Div,
  FloorDivide,  // An integer divisor of 0 counts as 1, here and in the next.
  Remainder,    // It has the sign of the divisor.
  Pow,
  Atan2,
  Maximum,
  Minimum,
  Equal,
  NotEqual,
  Less,
  LessEqual,
  And,
  Or,
  Not,
  Where,       // (condition, a, b)
  RandomBits,  // (key, counter): Threefry-2x32 with 20 rounds, low halves first
  CheckIndex,  // sizes: a bound; axes: a CheckRole; gives its operand, or raises

  Expand,   // sizes: the new shape, which differs only where the old one has 1
  Permute,  // axes: the old axis for each new one
  Reshape,  // sizes: the new shape
  Slice,    // axes: one axis; sizes: start and length
  Flip,     // axes: one axis
  // axes: one axis; sizes: count, size, step and dilation. The axis then counts the windows, and a
  // new last axis runs through each.
  Window,

  Sum,  // axes: those to remove, in rising order
  Max,
  Min,
  FirstMax,  // As Max, but the first of several ties gets the whole gradient.
  Prod,      // axes: one axis

  Contract,  // ([batch..., m, k], [batch..., k, n])
  // ([groups, batch, in, image...], [groups, out, in, taps...]) gives [groups, batch, out,
  // sizes...] axes: a stride for each axis of the image, and then a dilation for each. There is no
  // padding.
  Convolve,
  Gather,      // (source, index) axes: one axis, off which the shapes are equal
  ScatterAdd,  // (base, index, updates) axes: one axis; the transpose of Gather
  Scatter,     // The same, but it overwrites. The last of equal indices wins.
  Concat,      // (parts...) axes: one axis; sizes: the length of each part
  OverlapAdd,  // axes: one axis; sizes: length, step and dilation; the transpose of Window
  CumSum,      // axes: one axis
  Recurrence,  // (a, b) axes: one axis, along which y[i] = a[i] * y[i - 1] + b[i], from y[-1] = 1
  ArgSort,  // Stable, along the last axis, with NaN as the largest. axes: 1 if descending, or else
            // 0

  // These take batches of matrices.
  Cholesky,  // It reads the lower triangle. Rows are NaN from the first pivot that is not positive.
  Solve,     // (a, b) axes: 1 if a singular matrix raises, or else 0
  SolveLower,  // (a, b) It reads the lower triangle.
  LogDet,      // A last axis has the sign of the determinant, and the logarithm of its magnitude.

  Barrier,  // The same value, which no pass may merge with it.

  Call,    // callee; sizes: a value for each of its symbols
  Result,  // (call) axes: the position among the callee's outputs
};

inline constexpr size_t prim_count = static_cast<size_t>(Prim::Result) + 1;

struct Attributes {
  DType dtype = float32;
  Axes axes = {};
  Shape sizes = {};
  Number value = {};
  std::shared_ptr<const Subgraph> callee = {};

  /// For primitives that have one axis.
  size_t axis() const { return static_cast<size_t>(axes[0]); }
};

bool same(const Attributes& a, const Attributes& b);

enum class PrimKind : uint8_t {
  Source,
  Identity,
  Elementwise,
  View,
  Reduction,
  Factorization,
  Other
};

/// The arity of a primitive that takes one operand or more.
inline constexpr size_t variadic = SIZE_MAX;

using OperandTypes = std::span<const TensorType* const>;

/// One row of the primitive table.
struct PrimInfo {
  Prim prim;
  std::string_view name;
  PrimKind kind;
  size_t arity;
  bool has_attributes;
  /// About how many simple vector instructions one element takes.
  int cost;
  TensorType (*signature)(OperandTypes, const Attributes&);
};

const PrimInfo& info(Prim prim);

/// The type of a primitive's result. Raises if the operands do not suit it.
TensorType result_type(Prim prim, OperandTypes operands, const Attributes& attributes);

}  // namespace gradfuse::detail
