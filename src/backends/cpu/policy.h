#pragma once

#include "backends/cpu/options.h"
#include "codegen/policy.h"

namespace gradfuse::detail::cpu {

/// The options' target must outlive the result.
TargetPolicy cpu_policy(const PlanOptions& options);

}  // namespace gradfuse::detail::cpu
