#pragma once

#include "codegen/policy.h"

namespace gradfuse::detail::gpu {

codegen::TargetPolicy gpu_policy();

}  // namespace gradfuse::detail::gpu
