#pragma once

namespace gradfuse::detail::native {

/// The cores that this process may use, given its affinity and its control group's quota.
int usable_cores();

/// The core that this thread is on, or -1 if that is not known.
int current_core();
/// Moves this thread to another core, if it may use at least `cores`. It stays free to come back.
void leave_core(int core, int cores);

}  // namespace gradfuse::detail::native
