#pragma once

#include "ir/backend.h"

namespace gradfuse::detail {

/// A plain scalar interpreter: slow, obvious, and sharing no arithmetic with the native backend,
/// which is tested against it.
const Backend& reference_backend();

}  // namespace gradfuse::detail
