#pragma once

namespace gradfuse::detail::native {

/// The cores that this process may use, given its affinity and its control group's quota.
int usable_cores();

}  // namespace gradfuse::detail::native
