#include <fmt/core.h>
#include <gradfuse/training/dist.h>

#include <algorithm>
#include <array>
#include <cstdlib>

#include "platform/process.h"

namespace gradfuse::detail {

bool is_launched_rank() {
  // Beside another program, which may never start MPI, starting it would be the hang.
  if (environment("OMPI_NUM_APP_CTX") != "1" || environment("OMPI_COMM_WORLD_SIZE") == "1")
    return false;
  // A rank's own children have its environment too.
  const std::string parent = parent_program();
  constexpr std::array launchers = {"mpirun", "mpiexec", "orte", "prte"};
  return std::ranges::any_of(launchers, [&](const char* name) { return parent.starts_with(name); });
}

}  // namespace gradfuse::detail
