#pragma once

#include "backends/native/loop_ir.h"
#include "ir/prim.h"

namespace gradfuse::detail::native {

/// An elementwise primitive on values in registers, before the result is cast to its dtype.
loop::Value emit_formula(Prim prim, const loop::Values& operands);

}  // namespace gradfuse::detail::native
