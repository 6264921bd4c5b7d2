#pragma once

#include "backends/reference/array.h"
#include "ir/prim.h"

/// `out` comes with its shape, and with zeros of its dtype's kind.
namespace gradfuse::detail::reference {

/// For any primitive but a factorisation.
void evaluate(Prim prim, const Operands& in, const Attributes& at, Array& out);

void factorize(Prim prim, const Operands& in, const Attributes& at, Array& out);

}  // namespace gradfuse::detail::reference
