#pragma once

#include "backends/native/loop_ir.h"
#include "ir/prim.h"

namespace gradfuse::detail::native {

/// An elementwise primitive on values in registers, before the result is cast to its dtype.
loop::Value emit_formula(Prim prim, const loop::Values& operands);

/// What a reduction with `prim` starts from. Floats are summed and multiplied in double precision,
/// so that long sums do not drift.
loop::Value identity_of(loop::Builder& builder, Prim prim, DType dtype);
/// One step of a reduction.
loop::Value combine(Prim prim, loop::Value total, loop::Value term);

}  // namespace gradfuse::detail::native
