#include "platform/caches.h"

#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <string>

namespace gradfuse::detail {
namespace {

/// The C library knows the sizes on x86 only. Elsewhere the kernel may list them, in KiB.
int64_t bytes_of_level(int name, int level) {
  if (const int64_t bytes = sysconf(name); bytes > 0) return bytes;
  for (int index = 0; index < 4; ++index) {
    const std::string folder = "/sys/devices/system/cpu/cpu0/cache/index" + std::to_string(index);
    int own_level = 0;
    std::string type;
    int64_t kibibytes = 0;
    if (std::ifstream(folder + "/level") >> own_level && std::ifstream(folder + "/type") >> type &&
        std::ifstream(folder + "/size") >> kibibytes && own_level == level &&
        type != "Instruction") {
      return kibibytes << 10;
    }
  }
  return 0;
}

}  // namespace

Caches host_caches() {
  Caches caches;
  // The sizes are clamped, since a very large second-level cache is shared by several cores.
  if (const int64_t bytes = bytes_of_level(_SC_LEVEL1_DCACHE_SIZE, 1))
    caches.first = std::clamp<int64_t>(bytes, 16 << 10, 128 << 10);
  if (const int64_t bytes = bytes_of_level(_SC_LEVEL2_CACHE_SIZE, 2))
    caches.second = std::clamp<int64_t>(bytes, 256 << 10, 2 << 20);
  return caches;
}

}  // namespace gradfuse::detail
