#pragma once

#include <atomic>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace gradfuse::detail::codegen {

/// Object files by key, shared between processes. Every failure is a miss, with at most one
/// warning: the cache is never needed for a right result.
class DiskCache {
 public:
  /// Keeps its files in a folder of its own under `parent`. An empty path turns the cache off.
  explicit DiskCache(const std::filesystem::path& parent, uintmax_t byte_limit = 256U << 20);

  std::optional<std::string> find(std::string_view key) const;
  void store(std::string_view key, std::string_view object) const;

  /// Removes the oldest entries until the rest are within the limit.
  void trim() const;

 private:
  void complain(std::string_view problem) const;

  std::filesystem::path folder_;  // Empty if the cache is off.
  uintmax_t byte_limit_;
  mutable std::atomic<bool> warned_ = false;
};

/// `GRADFUSE_CACHE_DIR`, or `gradfuse` in the user's cache folder.
std::filesystem::path default_cache_folder();

}  // namespace gradfuse::detail::codegen
