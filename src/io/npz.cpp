#include <fmt/core.h>
#include <gradfuse/ops/factories.h>
#include <gradfuse/training/io.h>
#include <zip.h>

#include <algorithm>
#include <array>
#include <deque>
#include <memory>

#include "io/npy.h"
#include "io/output.h"

// A file is a zip archive with an .npy file for each array.
namespace gradfuse::io {
namespace {

using namespace files;

constexpr std::string_view member_suffix = ".npy";

using Zip = std::unique_ptr<zip_t, void (*)(zip_t*)>;
using ZipSource = std::unique_ptr<zip_source_t, void (*)(zip_source_t*)>;

/// Over memory, or into memory of its own if it is given none.
ZipSource source_of(std::string_view bytes) {
  zip_source_t* source = zip_source_buffer_create(bytes.data(), bytes.size(), 0, nullptr);
  if (!source) throw std::bad_alloc();
  return {source, zip_source_free};
}

/// Null if the source holds no archive.
Zip open_zip(const ZipSource& source, int flags) {
  Zip zip(zip_open_from_source(source.get(), flags, nullptr), zip_discard);
  if (zip) zip_source_keep(source.get());
  return zip;
}

/// Memory grows with what has been unpacked, and that ends with the array that the header declares.
/// So a false size cannot make it allocate much.
Tensor unpack(const InputFile& file, zip_t* zip, zip_uint64_t index, std::string_view name) {
  const auto raise = [&](const char* cause) {
    file.raise(fmt::format("cannot unpack \"{}\": {}", name, cause));
  };
  zip_stat_t about;
  const std::unique_ptr<zip_file_t, int (*)(zip_file_t*)> member(zip_fopen_index(zip, index, 0),
                                                                 zip_fclose);
  if (!member || zip_stat_index(zip, index, 0, &about) != 0) raise(zip_strerror(zip));
  std::string bytes;
  bytes.reserve(std::min<size_t>(about.size, 16 * file.bytes().size()));
  std::string part(size_t{1} << 16, '\0');
  const auto read_part = [&] {
    const zip_int64_t count = zip_fread(member.get(), part.data(), part.size());
    if (count < 0) raise(zip_file_strerror(member.get()));
    return static_cast<size_t>(count);
  };
  std::optional<size_t> most;
  size_t count = 0;
  while ((count = read_part()) > 0) {
    if (!most && !bytes.empty()) most = most_npy_bytes({file, name, bytes});
    if (most && bytes.size() >= *most) break;
    bytes.append(part, 0, count);
  }
  Tensor array = read_npy({file, name, bytes});
  // Further arrays may follow, and the checksum is tested only at their end.
  while (count > 0) count = read_part();
  return array;
}

/// The archive keeps views of `header` and of `elements` until it is closed.
bool add_member(zip_t* zip, const std::string& name, std::string_view header,
                std::string_view elements, bool compressed) {
  const auto fragment = [](std::string_view bytes) {
    return zip_buffer_fragment_t{reinterpret_cast<zip_uint8_t*>(const_cast<char*>(bytes.data())),
                                 bytes.size()};
  };
  const std::array parts = {fragment(header), fragment(elements)};
  zip_source_t* source = zip_source_buffer_fragment(zip, parts.data(), elements.empty() ? 1 : 2, 0);
  const zip_int64_t index = zip_file_add(zip, name.c_str(), source, ZIP_FL_ENC_UTF_8);
  if (index < 0) zip_source_free(source);
  constexpr int level = 6;  // NumPy's. The library's own, 9, takes several times as long.
  return index >= 0 && zip_set_file_compression(zip, static_cast<zip_uint64_t>(index),
                                                compressed ? ZIP_CM_DEFLATE : ZIP_CM_STORE,
                                                compressed ? level : 0) == 0;
}

/// The whole archive, in memory.
ZipSource pack(const NamedTensors& arrays, bool compressed) {
  ZipSource archive = source_of({});
  Zip zip = open_zip(archive, ZIP_TRUNCATE);
  if (!zip) throw std::bad_alloc();
  std::deque<std::string> kept;
  for (const auto& [name, array] : arrays) {
    if (name.find('\0') != std::string::npos || name.size() + member_suffix.size() > UINT16_MAX)
      throw FormatError("save_npz: a name must have no zero byte and be under 64 KiB");
    const std::string& header = kept.emplace_back(npy_header("save_npz", array));
    if (!add_member(zip.get(), name + std::string(member_suffix), header,
                    row_major_bytes(array, kept.emplace_back()), compressed))
      throw FormatError(fmt::format("save_npz: names must be UTF-8 text, but adding one gave: {}",
                                    zip_strerror(zip.get())));
  }
  zip_t* const open = zip.release();
  if (zip_close(open) == 0) return archive;
  zip.reset(open);
  throw FormatError(fmt::format("save_npz: {}", zip_strerror(open)));
}

}  // namespace

NamedTensors load_npz(const std::filesystem::path& path, const std::vector<std::string>& names,
                      const ArrayOptions& options) {
  const InputFile file("load_npz", path);
  const ZipSource source = source_of(file.bytes());
  const Zip zip = open_zip(source, ZIP_RDONLY);
  if (!zip && std::string_view("PK").starts_with(file.bytes().substr(0, 2)))
    file.raise("is a truncated or damaged zip archive");
  if (!zip) file.raise_not("an .npz file", "it is not a zip archive");
  NamedTensors arrays;
  const auto members = static_cast<zip_uint64_t>(zip_get_num_entries(zip.get(), 0));
  for (zip_uint64_t index = 0; index < members; ++index) {
    const char* given = zip_get_name(zip.get(), index, 0);
    const std::string name = given ? given : "";
    // macOS adds a file of attributes for each member.
    if (!name.ends_with(member_suffix) || name.starts_with("__MACOSX/")) continue;
    const std::string key = name.substr(0, name.size() - member_suffix.size());
    if (names.empty() || std::ranges::count(names, key) > 0)
      arrays[key] = unpack(file, zip.get(), index, name);
  }
  for (const std::string& name : names) {
    if (!arrays.contains(name)) file.raise(fmt::format("has no array \"{}\"", name));
  }
  if (members > 0 && arrays.empty())
    file.raise("is a zip archive with no .npy file in it, such as a PyTorch pickle");
  for (auto& [name, array] : arrays) array = detail::moved(array, options.device);
  return arrays;
}

void save_npz(const std::filesystem::path& path, const NamedTensors& arrays,
              const NpzOptions& options) {
  if (arrays.empty()) {
    // The library writes nothing for no members. This is the record that ends an archive.
    return write_tensors("save_npz", path, std::string("PK\5\6").append(18, '\0'), {});
  }
  const ZipSource archive = pack(arrays, options.compressed);
  write_file("save_npz", path, [&](detail::OutputFile& file) {
    zip_source_open(archive.get());
    std::string part(size_t{1} << 20, '\0');
    while (const zip_int64_t count = zip_source_read(archive.get(), part.data(), part.size())) {
      if (count < 0) throw FormatError("save_npz: the archive cannot be read back");
      file.write({part.data(), static_cast<size_t>(count)});
    }
  });
}

}  // namespace gradfuse::io
