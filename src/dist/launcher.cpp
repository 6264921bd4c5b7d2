#include <fmt/core.h>
#include <gradfuse/dist.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <fstream>

namespace gradfuse::detail {

bool is_launched_rank() {
  const auto variable = [](const char* name) {
    const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe)
    return std::string_view(value ? value : "");
  };
  // Beside another program, which may never start MPI, starting it would be the hang.
  if (variable("OMPI_NUM_APP_CTX") != "1" || variable("OMPI_COMM_WORLD_SIZE") == "1") return false;
  // A rank's own children have its environment too.
  std::string parent;
  std::ifstream(fmt::format("/proc/{}/comm", getppid())) >> parent;
  constexpr std::array launchers = {"mpirun", "mpiexec", "orte", "prte"};
  return std::ranges::any_of(launchers, [&](const char* name) { return parent.starts_with(name); });
}

}  // namespace gradfuse::detail
