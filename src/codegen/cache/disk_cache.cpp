#include "codegen/cache/disk_cache.h"

#include <algorithm>
#include <cerrno>
#include <tuple>
#include <vector>

#include "core/diagnostics.h"
#include "core/support/hash.h"
#include "platform/files.h"
#include "platform/process.h"

namespace gradfuse::detail::codegen {
namespace {

namespace fs = std::filesystem;

// An entry is the fingerprint of the rest, the key's length and a newline, the key, and the object.
constexpr size_t fingerprint_size = 32;
constexpr uintmax_t largest_entry = 64U << 20;
constexpr std::string_view suffix = ".kernel";

std::string file_name(std::string_view key) { return fingerprint(key) + std::string(suffix); }

std::string heading(std::string_view key) { return fmt::format("{}\n{}", key.size(), key); }

}  // namespace

DiskCache::DiskCache(const fs::path& parent, uintmax_t byte_limit) : byte_limit_(byte_limit) {
  if (parent.empty()) return;
  folder_ = parent / "kernels";
  // The cache holds code that will be run, so nobody else may be able to write to it.
  if (const std::optional<std::string> problem = make_private_folder(folder_)) {
    complain(*problem);
    folder_.clear();
  }
}

std::optional<std::string> DiskCache::find(std::string_view key) const {
  if (folder_.empty()) return std::nullopt;
  const std::string entry = read_file(folder_ / file_name(key), largest_entry).value_or("");
  if (entry.size() < fingerprint_size) return std::nullopt;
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
  // Trimming lists the folder, which is slow. Names are hashes, so this picks one store in 256.
  if (name.starts_with("00")) trim();
}

void DiskCache::trim() const {
  std::vector<FileEntry> entries = list_files(folder_);
  // A process that was killed while it wrote has left a partial file.
  std::erase_if(entries, [](const FileEntry& entry) {
    return entry.path.extension() != suffix && entry.path.extension() != ".partial";
  });
  uintmax_t total = 0;
  for (const FileEntry& entry : entries) total += entry.bytes;
  std::ranges::sort(entries, {}, &FileEntry::written);
  for (const FileEntry& entry : entries) {
    if (total <= byte_limit_) break;
    remove_file(entry.path);
    total -= entry.bytes;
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

}  // namespace gradfuse::detail::codegen
