#pragma once

#include <optional>

#include "ir/prim.h"

namespace gradfuse::detail {

/// The result of simple arithmetic, a comparison or a cast on constants of `dtype`, before it is
/// rounded to its own. A primitive with one operand gets it twice. Returns nothing for any other.
std::optional<Number> fold_constants(Prim prim, DType dtype, const Number& a, const Number& b);

}  // namespace gradfuse::detail
