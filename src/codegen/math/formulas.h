#pragma once

#include "codegen/loop/loop_ir.h"
#include "ir/prim.h"

namespace gradfuse::detail::codegen {

/// An elementwise primitive on values in registers, before the result is rounded to its dtype.
/// `dtype` is that of the last operand. A cast and `Prim::Alias` give their operand as it is.
loop::Value emit_formula(Prim prim, const loop::Values& operands, DType dtype);

/// What a reduction with `prim` starts from. Floats are summed and multiplied in double precision,
/// so that long sums do not drift.
loop::Value identity_of(loop::Builder& builder, Prim prim, DType dtype);
/// One step of a reduction.
loop::Value combine(Prim prim, loop::Value total, loop::Value term, DType dtype);

}  // namespace gradfuse::detail::codegen
