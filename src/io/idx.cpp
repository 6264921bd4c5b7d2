#include <fmt/core.h>
#include <gradfuse/ops/factories.h>
#include <gradfuse/ops/shape.h>
#include <gradfuse/training/io.h>
#include <zlib.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cerrno>
#include <memory>
#include <new>
#include <vector>

#include "io/input_file.h"

namespace gradfuse::io {
namespace {

/// A file that may be gzipped.
class Reader {
 public:
  explicit Reader(const std::filesystem::path& path)
      : name_(path.string()), file_(gzopen(path.c_str(), "rbe"), gzclose) {
    if (!file_) raise(fmt::format("cannot be opened: {}", std::generic_category().message(errno)));
    gzbuffer(file_.get(), 1U << 17);
  }

  /// Returns how many bytes there were.
  size_t read_some(void* to, size_t bytes) {
    const size_t got = gzfread(to, 1, bytes, file_.get());
    int code = Z_OK;
    gzerror(file_.get(), &code);
    if (code == Z_ERRNO)
      raise(fmt::format("cannot be read: {}", std::generic_category().message(errno)));
    if (code == Z_BUF_ERROR) raise("is truncated: its gzip stream ends early");
    if (code != Z_OK) raise("is damaged: its gzip stream does not decode or fails its checksum");
    return got;
  }

  /// Big-endian.
  uint32_t header_word() {
    std::array<uint8_t, 4> bytes{};
    if (read_some(bytes.data(), bytes.size()) < bytes.size())
      raise("is truncated within its header");
    uint32_t word = 0;
    for (const uint8_t byte : bytes) word = word << 8U | byte;
    return word;
  }

  [[noreturn]] void raise(std::string_view problem) const {
    throw FormatError(fmt::format("load_idx: {} {}", name_, problem));
  }

 private:
  std::string name_;
  std::unique_ptr<gzFile_s, int (*)(gzFile)> file_;
};

/// Memory grows with what has been read, so a false header cannot make it allocate much.
template <class T>
std::vector<T> read_elements(Reader& reader, size_t count) {
  constexpr size_t first_part = size_t{1} << 20;
  std::vector<T> elements;
  while (elements.size() < count) {
    const size_t done = elements.size();
    const size_t size = std::min(count, std::max(4 * done, first_part));
    elements.reserve(size);
    elements.resize(size);
    const size_t got = reader.read_some(elements.data() + done, (size - done) * sizeof(T));
    if (got < (size - done) * sizeof(T)) {
      reader.raise(fmt::format("is truncated: its header gives {} bytes of data, but it has {}",
                               count * sizeof(T), done * sizeof(T) + got));
    }
  }
  if (char extra = 0; reader.read_some(&extra, 1) > 0) {
    reader.raise(
        fmt::format("has more than the {} bytes of data that its header gives", count * sizeof(T)));
  }
  if (std::endian::native == std::endian::little && sizeof(T) > 1) {
    for (T& element : elements)
      std::ranges::reverse(std::as_writable_bytes(std::span(&element, 1)));
  }
  return elements;
}

template <class T>
Tensor read_tensor(Reader& reader, const Shape& shape, size_t count) {
  return reshape(tensor(read_elements<T>(reader, count)), shape);
}

Tensor read_idx(const std::filesystem::path& path) {
  Reader reader(path);
  // Two zero bytes, the element type, and the number of axes.
  const uint32_t magic = reader.header_word();
  const uint32_t type = magic >> 8U;
  const uint32_t rank = magic & 0xffU;
  if (type < 0x08 || type > 0x0e || type == 0x0a || rank > files::most_axes) {
    std::string start(64, '\0');
    for (unsigned i = 0; i < 4; ++i) start[i] = static_cast<char>(magic >> (24 - 8 * i));
    start.resize(4 + reader.read_some(start.data() + 4, start.size() - 4));
    const std::optional<std::string> other = files::recognise(start);
    reader.raise(other ? "is not an IDX file, but " + *other
                       : fmt::format("is not an IDX file: it starts with {:#010x}", magic));
  }
  std::vector<uint64_t> sizes(rank);
  for (uint64_t& size : sizes) size = reader.header_word();
  const std::optional<size_t> elements = files::count_elements(sizes);
  if (!elements) reader.raise("has a header whose sizes are impossibly large");
  const size_t count = *elements;
  const Shape shape = sizes;
  try {
    switch (type) {
      case 0x08: return read_tensor<uint8_t>(reader, shape, count);
      case 0x09: return read_tensor<int8_t>(reader, shape, count);
      case 0x0b: return read_tensor<int16_t>(reader, shape, count);
      case 0x0c: return read_tensor<int32_t>(reader, shape, count);
      case 0x0d: return read_tensor<float>(reader, shape, count);
      default: return read_tensor<double>(reader, shape, count);
    }
  } catch (const std::bad_alloc&) {
    reader.raise(fmt::format("has {} elements, which is more than memory can hold", count));
  }
}

}  // namespace

Tensor load_idx(const std::filesystem::path& path, const ArrayOptions& options) {
  return detail::moved(read_idx(path), options.device);
}

}  // namespace gradfuse::io
