#pragma once

#include <sched.h>

#include <cstdint>
#include <filesystem>

namespace gradfuse::detail {

/// The cores that this process may use, given its affinity and its control group's quota.
int usable_cores();

/// The cores that the process was given. This thread may be pinned to fewer.
cpu_set_t cores_of_process();

/// How many cores the quotas allow of the control groups that the file `memberships` lists, and of
/// the groups above those. `root` is where the hierarchies are mounted.
int64_t control_group_limit(const std::filesystem::path& root,
                            const std::filesystem::path& memberships);

/// The core that this thread is on, or -1 if that is not known.
int current_core();
/// Moves this thread to another core, if it may use at least `cores`. It stays free to come back.
void leave_core(int core, int cores);

}  // namespace gradfuse::detail
