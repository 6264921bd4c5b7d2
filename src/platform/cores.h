#pragma once

#include <sched.h>

#include <cstdint>
#include <filesystem>

namespace gradfuse::detail {

/// The cores that this process may use, given its affinity and its control group's quota.
int usable_cores();

/// The cores that the process was given. This thread may be pinned to fewer.
cpu_set_t cores_of_process();

/// How many cores the CPU quotas of the process's control groups, and of their ancestors, allow.
/// `memberships` is the file that lists the groups, and `root` is where the hierarchies are
/// mounted.
int64_t control_group_limit(const std::filesystem::path& root,
                            const std::filesystem::path& memberships);

/// The core that this thread is on, or -1 if that is not known.
int current_core();
/// Moves this thread off `core`, provided that it is allowed on at least `cores` cores. Its
/// affinity is then restored, so the system may move it back.
void leave_core(int core, int cores);

}  // namespace gradfuse::detail
