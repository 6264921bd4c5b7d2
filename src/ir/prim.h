#pragma once

#include <gradfuse/operand.h>

#include <memory>
#include <span>
#include <string_view>

#include "core/tensor_type.h"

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
  Reassigned,  // (value, first read): a variable's new value; its gradient goes to the first read
  Contiguous,  // The same value, in row-major memory.

  Cast,  // dtype
  Neg,
  Abs,
  Relu,
  Sqrt,
  Exp,
  Log,
  Tanh,
  Add,
  Sub,
  Mul,
  Div,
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
  CheckIndex,  // sizes: a bound; axes: an IndexRole; gives its operand, or raises

  Expand,   // sizes: the new shape, which differs only where the old one has 1
  Permute,  // axes: the old axis for each new one
  Reshape,  // sizes: the new shape
  Slice,    // axes: one axis; sizes: start and length

  Sum,  // axes: those to remove, in rising order
  Max,
  Min,

  Contract,    // ([batch..., m, k], [batch..., k, n])
  Gather,      // (source, index) axes: one axis, off which the shapes are equal
  ScatterAdd,  // (base, index, updates) axes: one axis; the transpose of Gather
  Pad,         // axes: one axis; sizes: the number of zeros before and after

  Call,    // callee; sizes: a value for each of its symbols
  Result,  // (call) axes: the position among the callee's outputs
};

inline constexpr size_t prim_count = static_cast<size_t>(Prim::Result) + 1;

/// What an error calls the index that `CheckIndex` refuses.
enum class IndexRole : uint8_t { Index, Label };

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

enum class PrimKind : uint8_t { Source, Identity, Elementwise, View, Reduction, Other };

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

[[noreturn]] void raise_bad_index(IndexRole role, int64_t index, int64_t bound);

}  // namespace gradfuse::detail
