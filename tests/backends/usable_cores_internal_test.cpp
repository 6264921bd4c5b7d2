#include <fstream>

#include "platform/cores.h"
#include "support/support.h"

namespace {

int64_t limit_with(const std::string& memberships,
                   const std::map<std::string, std::string>& files) {
  const TemporaryFolder root;
  for (const auto& [name, text] : files) {
    create_directories((root.path() / name).parent_path());
    std::ofstream(root.path() / name) << text;
  }
  std::ofstream(root.path() / "memberships") << memberships;
  return gf::detail::control_group_limit(root.path(), root.path() / "memberships");
}

TEST(ControlGroups, Version1HasTheQuotaOfTheProcesssOwnGroup) {
  const std::map<std::string, std::string> files = {
      {"cpu/cpu.cfs_quota_us", "-1"},           {"cpu/cpu.cfs_period_us", "100000"},
      {"cpu/job/cpu.cfs_quota_us", "250000"},   {"cpu/job/cpu.cfs_period_us", "100000"},
      {"cpu/other/cpu.cfs_quota_us", "100000"}, {"cpu/other/cpu.cfs_period_us", "100000"}};
  EXPECT_EQ(limit_with("5:cpuset:/other\n4:cpu,cpuacct:/job/step\n0::/\n", files), 3);
  EXPECT_GT(limit_with("4:cpu,cpuacct:/\n", files), 1024);
}

TEST(ControlGroups, AContainerSeesItsOwnGroupAsTheRoot) {
  EXPECT_EQ(limit_with("4:cpu:/docker/1f\n",
                       {{"cpu/cpu.cfs_quota_us", "200000"}, {"cpu/cpu.cfs_period_us", "100000"}}),
            2);
}

TEST(ControlGroups, Version2HasTheLeastQuotaOnTheWayUp) {
  EXPECT_EQ(
      limit_with("0::/a/b\n", {{"a/cpu.max", "400000 100000"}, {"a/b/cpu.max", "max 100000"}}), 4);
}

}  // namespace
