// fuzz --target=NAME CORPUS [libFuzzer's flags]
#include <unistd.h>

#include <cstdint>
#include <cstdlib>
#include <fstream>

#include "targets.h"

namespace {

namespace fs = std::filesystem;

FuzzTarget target;

struct Scratch {
  Scratch() { fs::create_directory(path); }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() {
    std::error_code ignored;
    fs::remove_all(path, ignored);
  }

  fs::path path = fs::temp_directory_path() / ("gradfuse-fuzz-" + std::to_string(getpid()));
};

const fs::path& scratch() {
  static const Scratch folder;
  return folder.path;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): these are libFuzzer's names.
extern "C" int LLVMFuzzerInitialize(const int* count, char*** arguments) {
  constexpr std::string_view flag = "--target=";
  if (*count < 3 || !std::string_view((*arguments)[1]).starts_with(flag)) std::exit(2);
  target = fuzz_targets().at((*arguments)[1] + flag.size());
  const fs::path corpus = (*arguments)[2];
  if (fs::is_regular_file(corpus)) return 0;  // One input, to run again.
  fs::create_directories(corpus);
  int number = 0;
  for (const std::string& seed : target.seeds(scratch()))
    std::ofstream(corpus / ("seed" + std::to_string(number++)), std::ios::binary) << seed;
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  target.read({reinterpret_cast<const char*>(data), size}, scratch());
  return 0;
}
// NOLINTEND(readability-identifier-naming)
