#include <fstream>

#include "codegen/cache/disk_cache.h"
#include "support/support.h"

namespace {

namespace fs = std::filesystem;
using gf::detail::codegen::DiskCache;

fs::path only_entry(const TemporaryFolder& folder) {
  return fs::directory_iterator(folder.path() / "kernels")->path();
}

TEST(DiskCache, FindsWhatAnotherInstanceStored) {
  const TemporaryFolder folder;
  DiskCache(folder.path()).store("key", "object");
  EXPECT_EQ(DiskCache(folder.path()).find("key"), "object");
  EXPECT_EQ(DiskCache(folder.path()).find("other"), std::nullopt);
}

TEST(DiskCache, ADamagedEntryIsAMissAndCanBeReplaced) {
  const TemporaryFolder folder;
  const DiskCache cache(folder.path());
  for (const int size : {0, 20, 60}) {
    cache.store("key", std::string(100, 'x'));
    ASSERT_TRUE(cache.find("key"));
    fs::resize_file(only_entry(folder), static_cast<uintmax_t>(size));
    EXPECT_EQ(cache.find("key"), std::nullopt);
  }
}

TEST(DiskCache, AnEntryUnderAnotherKeysNameIsAMiss) {
  const TemporaryFolder first;
  const TemporaryFolder second;
  DiskCache(first.path()).store("one", "object");
  DiskCache(second.path()).store("two", "object");
  fs::copy_file(only_entry(first), only_entry(second), fs::copy_options::overwrite_existing);
  EXPECT_EQ(DiskCache(second.path()).find("two"), std::nullopt);
}

TEST(DiskCache, IgnoresAFolderThatOthersCanWrite) {
  const TemporaryFolder folder;
  DiskCache(folder.path()).store("key", "object");
  fs::permissions(folder.path() / "kernels", fs::perms::all);
  EXPECT_THAT(warnings_of([&] { EXPECT_EQ(DiskCache(folder.path()).find("key"), std::nullopt); }),
              HasSubstr("other users can write to it"));
}

TEST(DiskCache, WarnsOnceIfItCannotWrite) {
  const TemporaryFolder folder;
  const DiskCache cache(folder.path());
  fs::remove(folder.path() / "kernels");
  EXPECT_THAT(warnings_of([&] { cache.store("one", "object"); }), HasSubstr("cannot keep kernels"));
  EXPECT_EQ(warnings_of([&] { cache.store("two", "object"); }), "");
}

TEST(DiskCache, TrimsItsOldestEntriesAndNothingElse) {
  const TemporaryFolder folder;
  const DiskCache cache(folder.path(), 1500);
  cache.store("old", std::string(1000, 'x'));
  fs::last_write_time(only_entry(folder), fs::file_time_type::clock::now() - std::chrono::hours(1));
  cache.store("new", std::string(1000, 'x'));
  std::ofstream(folder.path() / "kernels/notes.txt") << std::string(5000, 'x');
  cache.trim();
  EXPECT_FALSE(cache.find("old"));
  EXPECT_TRUE(cache.find("new"));
  EXPECT_TRUE(fs::exists(folder.path() / "kernels/notes.txt"));
}

}  // namespace
