#pragma once

#include <span>

#include "ir/prim.h"

namespace gradfuse::detail::reference {

/// One element of an elementwise primitive, before it is rounded to its dtype. Floats are computed
/// in `double`, which gives the correctly rounded `float` for arithmetic and square roots.
Number compute_element(Prim prim, std::span<const Number> operands);

}  // namespace gradfuse::detail::reference
