#include "backends/native/disk_cache.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <fstream>
#include <tuple>
#include <vector>

#include "core/diagnostics.h"
#include "core/files.h"
#include "core/hash.h"

namespace gradfuse::detail::native {
namespace {

namespace fs = std::filesystem;

// An entry is the fingerprint of the rest, the key's length and a newline, the key, and the object.
constexpr size_t fingerprint_size = 32;
constexpr uintmax_t largest_entry = 64U << 20;
constexpr std::string_view suffix = ".kernel";

std::string file_name(std::string_view key) { return fingerprint(key) + std::string(suffix); }

std::string heading(std::string_view key) { return fmt::format("{}\n{}", key.size(), key); }

std::string last_error() { return std::generic_category().message(errno); }

}  // namespace

DiskCache::DiskCache(const fs::path& parent, uintmax_t byte_limit) : byte_limit_(byte_limit) {
  if (parent.empty()) return;
  std::error_code error;
  folder_ = fs::absolute(parent / "kernels", error);
  fs::create_directories(parent, error);
  struct stat status = {};
  if ((mkdir(folder_.c_str(), S_IRWXU) != 0 && errno != EEXIST) ||
      stat(folder_.c_str(), &status) != 0) {
    complain(last_error());
    folder_.clear();
  } else if (status.st_uid != geteuid() || (status.st_mode & (S_IWGRP | S_IWOTH)) != 0) {
    complain("other users can write to it, and it holds code that would be run");
    folder_.clear();
  }
}

std::optional<std::string> DiskCache::find(std::string_view key) const {
  if (folder_.empty()) return std::nullopt;
  const fs::path path = folder_ / file_name(key);
  std::error_code error;
  const uintmax_t size = fs::file_size(path, error);
  if (error || size < fingerprint_size || size > largest_entry) return std::nullopt;
  std::string entry(size, '\0');
  std::ifstream(path, std::ios::binary).read(entry.data(), std::ssize(entry));

  const std::string_view rest = std::string_view(entry).substr(fingerprint_size);
  const std::string expected = heading(key);
  if (!entry.starts_with(fingerprint(rest)) || !rest.starts_with(expected)) return std::nullopt;
  return std::string(rest.substr(expected.size()));
}

void DiskCache::store(std::string_view key, std::string_view object) const {
  if (folder_.empty()) return;
  const std::string name = file_name(key);
  const std::string rest = heading(key) + std::string(object);

  if (const std::error_code error = replace_file(folder_ / name, fingerprint(rest) + rest))
    complain(error.message());
  // Listing the folder is slow, so one store in 256 does it.
  if (name.starts_with("00")) trim();
}

void DiskCache::trim() const {
  std::vector<std::tuple<fs::file_time_type, uintmax_t, fs::path>> entries;
  uintmax_t total = 0;
  std::error_code error;
  for (fs::directory_iterator next(folder_, error); !error && next != end(next);
       next.increment(error)) {
    std::error_code gone;
    const uintmax_t size = next->file_size(gone);
    // A process that was killed while it wrote has left a partial file.
    const fs::path kind = next->path().extension();
    if (gone || (kind != suffix && kind != ".partial")) continue;
    entries.emplace_back(next->last_write_time(gone), size, next->path());
    total += size;
  }
  std::ranges::sort(entries);
  for (const auto& [time, size, path] : entries) {
    if (total <= byte_limit_) break;
    fs::remove(path, error);
    total -= size;
  }
}

void DiskCache::complain(std::string_view problem) const {
  if (warned_.exchange(true)) return;
  warn(fmt::format("cannot keep kernels in {}: {}", folder_.string(), problem));
}

fs::path default_cache_folder() {
  if (const fs::path chosen = environment("GRADFUSE_CACHE_DIR"); !chosen.empty()) return chosen;
  if (const fs::path caches = environment("XDG_CACHE_HOME"); caches.is_absolute()) {
    return caches / "gradfuse";
  }
  const fs::path home = environment("HOME");
  return home.empty() ? home : home / ".cache/gradfuse";
}

}  // namespace gradfuse::detail::native
