#include "io/input_file.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <gradfuse/factories.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <cerrno>

namespace gradfuse::io::files {
namespace {

std::string last_error() { return std::generic_category().message(errno); }

}  // namespace

std::optional<size_t> count_elements(std::span<const uint64_t> sizes) {
  constexpr uint64_t most_elements = uint64_t{1} << 48;
  uint64_t count = 1;
  uint64_t bound = 1;  // Empty axes count as one, since the others must be sane too.
  for (const uint64_t size : sizes) {
    if (size > most_elements / bound) return std::nullopt;
    count *= size;
    bound *= std::max<uint64_t>(size, 1);
  }
  return count;
}

std::optional<std::string> recognise(std::string_view start) {
  if (start.empty()) return "empty";
  if (start.starts_with("PK\x03\x04"))
    return "a zip archive, such as a PyTorch pickle or an .npz file";
  if (start.starts_with("\x1f\x8b")) return "a gzip file";
  if (start.starts_with("\x93NUMPY")) return "an .npy file";
  if (start.starts_with("GRADFUSE")) return "a program file";
  if (start.size() > 8 && start[8] == '{' && little_endian(start.substr(4, 4)) == 0)
    return "a safetensors file";
  if (start.size() > 1 && start[0] == '\x80' && start[1] >= 2 && start[1] <= 5)
    return "a pickle, which could run any code and so is never loaded";

  if (start.starts_with("\xef\xbb\xbf")) start.remove_prefix(3);
  start.remove_prefix(std::min(start.find_first_not_of(" \t\r\n"), start.size()));
  if (start.starts_with("version https://git-lfs"))
    return "a Git LFS pointer. Fetch the file itself with git lfs pull";
  const std::string_view line = start.substr(0, std::min<size_t>(start.find_first_of("\r\n"), 60));
  const auto prints = [](char c) { return std::isprint(static_cast<unsigned char>(c)) != 0; };
  if (line.empty() || !std::ranges::all_of(line, prints)) return std::nullopt;
  if (line[0] == '<') return "an HTML or XML page, such as a server sends for an error";
  return line.size() >= 8 ? std::optional(fmt::format("text that starts with \"{}\"", line))
                          : std::nullopt;
}

InputFile::InputFile(std::string_view loader, const std::filesystem::path& path)
    : name_(fmt::format("{}: {}", loader, path.string())) {
  // A pipe must not make it wait.
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) raise("cannot be opened: " + last_error());
  const std::unique_ptr<const int, void (*)(const int*)> closer(
      &descriptor, [](const int* own) { close(*own); });
  struct stat status = {};
  if (fstat(descriptor, &status) != 0) raise("cannot be read: " + last_error());
  if (!S_ISREG(status.st_mode))
    raise(S_ISDIR(status.st_mode) ? "is a folder" : "is not a regular file");
  const auto size = static_cast<size_t>(status.st_size);
  if (size == 0) raise("is empty");
  void* start = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
  if (start == MAP_FAILED) raise("cannot be mapped: " + last_error());
  mapping_ = std::shared_ptr<void>(start, [size](void* own) { munmap(own, size); });
  bytes_ = {static_cast<const char*>(start), size};
}

InputFile::InputFile(const InputFile& archive, std::string_view member, std::string_view bytes)
    : name_(fmt::format("{}: its member \"{}\"", archive.name_, member)), bytes_(bytes) {}

void InputFile::raise(std::string_view problem) const {
  throw FormatError(fmt::format("{} {}", name_, problem));
}

void InputFile::raise_not(std::string_view format, std::string_view reason) const {
  const std::optional<std::string> other = recognise(bytes_);
  raise(other && other != format ? fmt::format("is not {}, but {}", format, *other)
                                 : fmt::format("is not {}: {}", format, reason));
}

size_t InputFile::bytes_for(std::string_view what, const std::vector<uint64_t>& sizes,
                            size_t item) const {
  if (sizes.size() > most_axes)
    raise(fmt::format("gives {} {} axes, but the most is {}", what, sizes.size(), most_axes));
  const std::optional<size_t> count = count_elements(sizes);
  if (!count) raise(fmt::format("gives {} sizes that are impossibly large", what));
  return *count * item;
}

Tensor InputFile::decode(std::string_view what, std::string_view data, Encoding encoding,
                         const std::vector<uint64_t>& sizes) const {
  Shape shape;
  for (const uint64_t size : sizes) shape.push_back(static_cast<int64_t>(size));
  if (encoding.size == 1) encoding.big_endian = false;
  const DType dtype = dtype_for(encoding);
  if (encoding == encoding_of(dtype)) {
    if (mapping_) return detail::borrow_mapped(data.data(), dtype, shape, mapping_);
    return detail::filled(dtype, shape, [&](std::byte* out) {
      std::ranges::transform(data, out, [&](char byte) {
        return static_cast<std::byte>(dtype == bool_ && byte != 0 ? 1 : byte);
      });
    });
  }
  Tensor result =
      detail::filled(dtype, shape, [&](std::byte* out) { convert_elements(data, encoding, out); });
  if (encoding.kind == 'u' && encoding.size == 8) {
    for (const int64_t number : std::span(result.data<int64_t>(), data.size() / 8)) {
      if (number < 0)
        raise(fmt::format("has the number {} in {}, which no dtype holds",
                          static_cast<uint64_t>(number), what));
    }
  }
  return result;
}

}  // namespace gradfuse::io::files
