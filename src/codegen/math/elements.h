#pragma once

#include "codegen/loop/loop_ir.h"
#include "codegen/lower/program.h"
#include "codegen/target.h"

/// The arithmetic on one element that the kernels of every target do.
namespace gradfuse::detail::codegen {

/// An elementwise primitive, rounded to `dtype`. Its last operand has the dtype `given`.
loop::Value map_value(Prim prim, DType given, DType dtype, const loop::Values& operands,
                      const Target& target);

/// A term of `reduction` in the type of its total.
loop::Value widened_term(const Program& program, const Op& reduction, loop::Value term,
                         loop::Scalar total);

/// An integer that orders as the value does, with NaN as the largest and the two zeros equal.
loop::Value sort_key(loop::Value value, DType dtype, bool is_descending);

}  // namespace gradfuse::detail::codegen
