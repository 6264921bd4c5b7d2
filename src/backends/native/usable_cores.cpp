#include "backends/native/usable_cores.h"

#include <sched.h>

#include <algorithm>
#include <climits>
#include <filesystem>
#include <fstream>
#include <string>
#include <thread>

namespace gradfuse::detail::native {
namespace {

namespace fs = std::filesystem;

int64_t affinity_limit() {
  cpu_set_t set;
  if (sched_getaffinity(0, sizeof set, &set) == 0) return CPU_COUNT(&set);
  return std::thread::hardware_concurrency();
}

/// A group with no quota has "max" or -1 in its place.
int64_t quota_limit(std::istream& quota_file, std::istream& period_file) {
  int64_t quota = 0;
  int64_t period = 0;
  const bool limited = quota_file >> quota && period_file >> period && quota > 0 && period > 0;
  return limited ? (quota + period - 1) / period : INT_MAX;
}

int64_t control_group_limit() {
  const fs::path root = "/sys/fs/cgroup";
  std::ifstream version1_quota(root / "cpu/cpu.cfs_quota_us");
  std::ifstream version1_period(root / "cpu/cpu.cfs_period_us");
  int64_t limit = quota_limit(version1_quota, version1_period);

  std::ifstream groups("/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    if (!line.starts_with("0::/")) continue;
    for (fs::path group = line.substr(4);; group = group.parent_path()) {
      std::ifstream both(root / group / "cpu.max");
      limit = std::min(limit, quota_limit(both, both));
      if (!group.has_relative_path()) break;
    }
  }
  return limit;
}

}  // namespace

int usable_cores() {
  return static_cast<int>(std::max<int64_t>(std::min(affinity_limit(), control_group_limit()), 1));
}

int current_core() { return sched_getcpu(); }

void leave_core(int core, int cores) {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) != 0 || CPU_COUNT(&allowed) < cores) return;
  cpu_set_t others = allowed;
  CPU_CLR(core, &others);
  if (sched_setaffinity(0, sizeof others, &others) == 0)
    sched_setaffinity(0, sizeof allowed, &allowed);
}

}  // namespace gradfuse::detail::native
