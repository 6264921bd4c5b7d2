#include "io/input_file.h"

#include <fmt/core.h>
#include <gradfuse/ops/factories.h>

#include <algorithm>
#include <cctype>
#include <cerrno>

#include "platform/files.h"

namespace gradfuse::io::files {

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
  detail::MappedFile file = detail::map_file(path);
  if (!file.owner) raise(file.problem);
  mapping_ = std::move(file.owner);
  bytes_ = file.bytes;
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

Tensor InputFile::decode(std::string_view data, Encoding encoding,
                         const std::vector<uint64_t>& sizes) const {
  Shape shape;
  for (const uint64_t size : sizes) shape.push_back(static_cast<int64_t>(size));
  const DType dtype = encoding.dtype;
  if (encoding.is_native()) {
    if (mapping_) return detail::borrow_mapped(data.data(), dtype, shape, mapping_);
    return detail::filled(dtype, shape, [&](std::byte* out) {
      std::ranges::transform(data, out, [&](char byte) {
        return static_cast<std::byte>(dtype == bool_ && byte != 0 ? 1 : byte);
      });
    });
  }
  return detail::filled(dtype, shape,
                        [&](std::byte* out) { convert_elements(data, encoding, out); });
}

}  // namespace gradfuse::io::files
