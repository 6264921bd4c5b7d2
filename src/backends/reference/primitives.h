#pragma once

#include "backends/reference/array.h"
#include "ir/prim.h"

namespace gradfuse::detail::reference {

// `out` has an array for each result. Each comes with its shape, and with zeros of its dtype's
// kind.

/// For any primitive but an input, a call or a result.
void evaluate(Prim prim, const Operands& in, const Attributes& at, std::span<Array> out);

void factorize(FactorizationPrim prim, const Operands& in, const Attributes& at,
               std::span<Array> out);

}  // namespace gradfuse::detail::reference
