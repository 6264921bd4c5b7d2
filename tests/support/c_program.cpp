#include "support/c_program.h"

#include <fstream>
#include <sstream>

namespace {

constexpr std::string_view preamble = R"(#define _GNU_SOURCE
#include "model.h"
#include <fenv.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

static int at_end;

static void* fenced(size_t bytes) {
  const size_t page = 65536, room = (bytes / page + 1) * page;
  char* all = mmap(NULL, room + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (all == MAP_FAILED || mprotect(all + page, room, PROT_READ | PROT_WRITE) != 0) exit(2);
  memset(all + page, 0x7f, room);
  return all + page + (at_end ? room - bytes : 0);
}

void* input(const char* name, size_t bytes) {
  void* data = fenced(bytes);
  FILE* file = fopen(name, "rb");
  if (!file || fread(data, 1, bytes, file) != bytes || fclose(file) != 0) exit(3);
  return data;
}

void output(const char* name, const void* data, size_t bytes) {
  FILE* file = fopen(name, "wb");
  if (!file || fwrite(data, 1, bytes, file) != bytes || fclose(file) != 0) exit(4);
}

int main(void) {
  for (at_end = 0; at_end < 2; ++at_end) {
)";

size_t bytes_of(const Tensor& x) {
  return static_cast<size_t>(x.numel().specialize()) * itemsize(x.dtype());
}

}  // namespace

std::string read_file(const std::filesystem::path& path) {
  std::ostringstream bytes;
  bytes << std::ifstream(path, std::ios::binary).rdbuf();
  return bytes.str();
}

void write_file(const std::filesystem::path& path, std::string_view bytes) {
  std::ofstream(path, std::ios::binary) << bytes;
}

testing::AssertionResult succeeds(const std::filesystem::path& folder, const std::string& command) {
  const std::string line = "cd '" + folder.string() + "' && (" + command + ") >printed 2>&1";
  const int status = std::system(line.c_str());  // NOLINT(bugprone-command-processor)
  if (status == 0) return testing::AssertionSuccess();
  return testing::AssertionFailure() << command << " gave " << status << ":\n"
                                     << read_file(folder / "printed");
}

Architecture Architecture::other() {
#ifdef __x86_64__
  const std::string name = "aarch64";
#else
  const std::string name = "x86_64";
#endif
  const std::string triple = name + "-linux-gnu";
  return {triple, triple + "-gcc -static", "qemu-" + name};
}

CProgram::CProgram(const gf::ExportedProgram& program, Architecture architecture,
                   const std::string& cpu)
    : architecture_(std::move(architecture)) {
  program.emit_object(folder() / "model.o", {.cpu = cpu, .triple = architecture_.triple});
}

void CProgram::expect(const std::string& function, const Tensors& inputs,
                      const std::vector<int64_t>& sizes, const Tensors& outputs,
                      gf::Status status) {
  std::ostringstream before, arguments, after, listed;
  for (const Tensor& input : inputs) {
    std::string bytes(bytes_of(input), '\0');
    gf::detail::copy_elements(input, input.dtype(), bytes.data(), {});
    write_file(folder() / std::to_string(++files_), bytes);
    arguments << "input(\"" << files_ << "\", " << bytes.size() << "), ";
  }
  for (const Tensor& output : outputs) {
    before << "void* out" << ++files_ << " = fenced(" << bytes_of(output) << ");\n";
    arguments << "out" << files_ << ", ";
    after << "output(\"" << files_ << "\", out" << files_ << ", " << bytes_of(output) << ");\n";
    if (status == gf::Status::Ok) results_.emplace_back(std::to_string(files_), output);
  }
  for (const int64_t size : sizes) {
    arguments << size << ", ";
    listed << (listed.tellp() > 0 ? ", " : "") << size;
  }
  before << "int status = model_" << function << "(" << arguments.str() << "fenced(model_"
         << function << "_workspace_bytes(" << listed.str() << ")));\n"
         << "if (status != " << static_cast<int>(status) << ") return printf(\"" << function << "("
         << listed.str() << ") gave %d\\n\", status);\n";
  calls_ += "{\n" + before.str() + after.str() + "}\n";
}

void CProgram::disturb_floats() {
  architecture_.compiler += " -Ofast";
  calls_ +=
      "if (at_end && fegetround() != FE_UPWARD) return 5;\n"
      "fesetround(FE_UPWARD);\nfeenableexcept(FE_INVALID | FE_DIVBYZERO | FE_OVERFLOW);\n";
}

testing::AssertionResult CProgram::passes(double tolerance) const {
  write_file(folder() / "main.c", std::string(preamble) + calls_ + "}\n}\n");
  testing::AssertionResult result = succeeds(
      folder(),
      architecture_.compiler +
          " -std=c11 -Wall -Wextra -Wpedantic -Werror -Wl,--fatal-warnings main.c model.o -lm && " +
          architecture_.emulator + " ./a.out");
  for (size_t i = 0; result && i < results_.size(); ++i) {
    const auto& [name, wanted] = results_[i];
    const std::string bytes = read_file(folder() / name);
    result = close(gf::detail::copy_in(bytes.data(), wanted.dtype(), wanted.shape(), {}, {}),
                   wanted, tolerance)
             << " in output " << i;
  }
  return result;
}
