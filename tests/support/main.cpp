#include <fnmatch.h>

#include <algorithm>
#include <iostream>
#include <set>
#include <sstream>

#include "support/support.h"

// Runs the tests, and fails if some were left out silently: by an empty file, or by a filter that
// no longer matches their names.
namespace {

std::vector<const testing::TestInfo*> all_tests() {
  std::vector<const testing::TestInfo*> tests;
  const testing::UnitTest& program = *testing::UnitTest::GetInstance();
  for (int i = 0; i < program.total_test_suite_count(); ++i) {
    const testing::TestSuite& suite = *program.GetTestSuite(i);
    for (int j = 0; j < suite.total_test_count(); ++j) tests.push_back(suite.GetTestInfo(j));
  }
  return tests;
}

bool is_internal(const std::filesystem::path& file) {
  return file.string().ends_with("_internal_test.cpp");
}

/// One program has the files of internal tests, and another has all the others but for those that
/// need an optimiser's library.
std::string files_without_tests() {
  std::set<std::filesystem::path> used;
  for (const testing::TestInfo* test : all_tests())
    used.insert(std::filesystem::weakly_canonical(test->file()));
  const bool internal = std::ranges::any_of(used, is_internal);
  std::string problems;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(TEST_FOLDER)) {
    const std::filesystem::path file = std::filesystem::weakly_canonical(entry.path());
    if (file.string().ends_with("_test.cpp") && is_internal(file) == internal &&
        file.parent_path().filename() != "optimizers" && !used.contains(file))
      problems += file.string() + " has no test in this program. Add one, or delete the file.\n";
  }
  return problems;
}

std::string patterns_without_tests() {
  const std::string filter = testing::GTEST_FLAG(filter);
  std::istringstream patterns(filter.substr(0, filter.find('-')));
  std::string problems;
  for (std::string pattern; std::getline(patterns, pattern, ':');) {
    const auto matches = [&](const testing::TestInfo* test) {
      const std::string name = std::string(test->test_suite_name()) + "." + test->name();
      return fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
    };
    if (std::ranges::none_of(all_tests(), matches))
      problems += "The pattern " + pattern + " of the filter selects no test.\n";
  }
  return problems;
}

}  // namespace

int main(int argc, char** argv) {
  testing::InitGoogleMock(&argc, argv);
  const int status = RUN_ALL_TESTS();
  std::string problems = files_without_tests() + patterns_without_tests();
  if (testing::UnitTest::GetInstance()->test_to_run_count() == 0) problems += "No test has run.\n";
  std::cerr << problems;
  return problems.empty() ? status : 1;
}
