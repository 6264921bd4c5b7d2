#pragma once

#include "ir/backend.h"

namespace gradfuse::detail {

/// Turns graphs into fused, vectorised, threaded machine code.
const Backend& native_backend();

}  // namespace gradfuse::detail
