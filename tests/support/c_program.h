#pragma once

#include "support/support.h"

std::string read_file(const std::filesystem::path& path);
void write_file(const std::filesystem::path& path, std::string_view bytes);

/// Runs a shell command in a folder. A failure has what it printed.
testing::AssertionResult succeeds(const std::filesystem::path& folder, const std::string& command);

struct Architecture {
  std::string triple, compiler, emulator;

  static Architecture host() { return {"", "cc", ""}; }
  static Architecture other();
};

/// A C11 program that calls the functions of an emitted object called `model`. Each buffer and each
/// workspace lies right before a page that cannot be touched, and then again right after one.
class CProgram {
 public:
  explicit CProgram(const gf::ExportedProgram& program,
                    Architecture architecture = Architecture::host(), const std::string& cpu = "");

  /// Adds a call. `outputs` are what it should give, or just of that type if it should fail.
  void expect(const std::string& function, const Tensors& inputs, const std::vector<int64_t>& sizes,
              const Tensors& outputs, gf::Status status = gf::Status::Ok);
  /// From here on it rounds upwards and traps, and checks that the calls leave it so. It is also
  /// linked with `-Ofast`, which flushes subnormals to zero.
  void disturb_floats();
  /// Links it with `cc main.c model.o -lm`, runs it, and compares.
  testing::AssertionResult passes(double tolerance) const;

  const std::filesystem::path& folder() const { return folder_.path(); }

 private:
  TemporaryFolder folder_;
  Architecture architecture_;
  std::string calls_;
  int files_ = 0;
  std::vector<std::pair<std::string, Tensor>> results_;
};
