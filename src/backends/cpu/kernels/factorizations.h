#pragma once

#include "backends/cpu/options.h"

namespace gradfuse::detail::cpu {

/// See `TargetPolicy::factorization_workspace`.
Dim factorization_workspace(const Shape& shape, DType dtype, const Target& target);

}  // namespace gradfuse::detail::cpu
