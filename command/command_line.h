#pragma once

#include <string>
#include <vector>

namespace gradfuse::detail {

/// Runs the command `gradfuse` with the arguments after its name, and returns its exit status.
int run_command(const std::vector<std::string>& arguments);

}  // namespace gradfuse::detail
