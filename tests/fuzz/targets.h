#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <string_view>
#include <vector>

/// A reader, and inputs that it accepts. Both functions may write in a folder that they are given.
struct FuzzTarget {
  /// Returns if the input was read, or refused as documented. Anything else is a finding.
  void (*read)(std::string_view input, const std::filesystem::path& scratch);
  std::vector<std::string> (*seeds)(const std::filesystem::path& scratch);
};

std::map<std::string, FuzzTarget> fuzz_targets();
