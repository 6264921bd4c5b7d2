#pragma once

#include <span>

#include "ir/prim.h"

namespace gradfuse::detail::reference {

/// One element of an elementwise primitive, before it is rounded to its dtype. Floats are computed
/// in `double`, which gives the correctly rounded `float` for arithmetic and square roots.
/// `dtype` is that of the last operand.
Number compute_element(ElementwisePrim prim, std::span<const Number> operands, DType dtype);

}  // namespace gradfuse::detail::reference
