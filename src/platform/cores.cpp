#include "platform/cores.h"

#include <dlfcn.h>
#include <link.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <fstream>
#include <string>
#include <thread>
#include <vector>

namespace gradfuse::detail {
namespace {

namespace fs = std::filesystem;

/// The paths of the OpenMP runtimes in this process. They are matched by prefix, since packages
/// bring copies under names of their own, such as `libgomp-a34b3233.so.1`.
std::vector<std::string> loaded_openmp_runtimes() {
  std::vector<std::string> paths;
  const auto note = [](dl_phdr_info* object, size_t, void* found) {
    const std::string name = fs::path(object->dlpi_name).filename();
    if (name.starts_with("libgomp") || name.starts_with("libomp") || name.starts_with("libiomp"))
      static_cast<std::vector<std::string>*>(found)->emplace_back(object->dlpi_name);
    return 0;
  };
  dl_iterate_phdr(note, &paths);
  return paths;
}

/// Adds the cores of an OpenMP runtime's places. A runtime that binds threads pins the main thread,
/// whose affinity then understates what the process may use. The places still list those cores.
void add_places(void* runtime, cpu_set_t& cores) {
  const auto binding = reinterpret_cast<int (*)()>(dlsym(runtime, "omp_get_proc_bind"));
  const auto places = reinterpret_cast<int (*)()>(dlsym(runtime, "omp_get_num_places"));
  const auto count = reinterpret_cast<int (*)(int)>(dlsym(runtime, "omp_get_place_num_procs"));
  const auto list = reinterpret_cast<void (*)(int, int*)>(dlsym(runtime, "omp_get_place_proc_ids"));
  if (!binding || !places || !count || !list || binding() == 0) return;
  for (int place = places(); place-- > 0;) {
    std::vector<int> own(static_cast<size_t>(count(place)));
    list(place, own.data());
    for (const int core : own) CPU_SET(core, &cores);
  }
}

/// The cores that one quota allows, rounded up. A group with no quota has "max" or -1 in its file.
int64_t quota_limit(std::istream& quota_file, std::istream& period_file) {
  int64_t quota = 0;
  int64_t period = 0;
  const bool limited = quota_file >> quota && period_file >> period && quota > 0 && period > 0;
  return limited ? (quota + period - 1) / period : INT_MAX;
}

int64_t limit_of_group(const fs::path& group) {
  std::ifstream both(group / "cpu.max");
  std::ifstream version1_quota(group / "cpu.cfs_quota_us");
  std::ifstream version1_period(group / "cpu.cfs_period_us");
  return std::min(quota_limit(both, both), quota_limit(version1_quota, version1_period));
}

}  // namespace

int64_t control_group_limit(const fs::path& root, const fs::path& memberships) {
  int64_t limit = INT_MAX;
  std::ifstream lines(memberships);
  std::string number, controllers, path;
  while (std::getline(lines, number, ':') && std::getline(lines, controllers, ':') &&
         std::getline(lines, path)) {
    // Version 2 names no controllers. Version 1 has a hierarchy for the one called "cpu".
    if (!controllers.empty() && (',' + controllers + ',').find(",cpu,") == std::string::npos)
      continue;
    const fs::path hierarchy = controllers.empty() ? root : root / "cpu";
    for (fs::path group = fs::path(path).relative_path();; group = group.parent_path()) {
      limit = std::min(limit, limit_of_group(hierarchy / group));
      if (group.empty()) break;
    }
  }
  return limit;
}

cpu_set_t cores_of_process() {
  cpu_set_t cores = {};
  for (const pid_t thread : {pid_t{0}, getpid()}) {
    if (cpu_set_t own; sched_getaffinity(thread, sizeof own, &own) == 0)
      CPU_OR(&cores, &cores, &own);
  }
  for (const std::string& path : loaded_openmp_runtimes()) {
    if (void* runtime = dlopen(path.c_str(), RTLD_LAZY | RTLD_NOLOAD)) {
      add_places(runtime, cores);
      dlclose(runtime);
    }
  }
  return cores;
}

int usable_cores() {
  const cpu_set_t cores = cores_of_process();
  // A set is too small for a machine with over 1,024 cores, and then stays empty.
  const int64_t known = CPU_COUNT(&cores);
  const int64_t count = known > 0 ? known : std::thread::hardware_concurrency();
  const int64_t quota = control_group_limit("/sys/fs/cgroup", "/proc/self/cgroup");
  return static_cast<int>(std::max<int64_t>(std::min(count, quota), 1));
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

}  // namespace gradfuse::detail
