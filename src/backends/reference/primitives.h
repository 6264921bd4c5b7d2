#pragma once

#include "backends/reference/array.h"
#include "ir/prim.h"

namespace gradfuse::detail::reference {

// These write into The last parameter, which has an array for each result. The caller gives each
// array its shape and fills it with zeros.

/// For any primitive but an input, a call or a result.
void evaluate(Prim prim, const Operands& in, const Attributes& at, std::span<Array> results);

void factorize(FactorizationPrim prim, const Operands& in, const Attributes& at,
               std::span<Array> out);

}  // namespace gradfuse::detail::reference
