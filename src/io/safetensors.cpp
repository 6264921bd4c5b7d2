#include "io/safetensors.h"

#include <fmt/core.h>
#include <gradfuse/ops/factories.h>

#include <algorithm>
#include <array>

#include "io/json.h"
#include "io/output.h"
#include "platform/files.h"

// A file is the length of its header in eight bytes, that header in JSON, and then the elements.
namespace gradfuse::io {
namespace {

namespace fs = std::filesystem;
using namespace files;

constexpr std::string_view metadata_key = "__metadata__";

/// 8-bit floats have no dtype, and are loaded as the 16-bit one that holds them.
constexpr std::array<std::pair<std::string_view, Encoding>, 5> float8_encodings = {{
    {"F8_E4M3", {float16, false, Float8::E4M3}},
    {"F8_E5M2", {float16, false, Float8::E5M2}},
    {"F8_E4M3FNUZ", {float16, false, Float8::E4M3Uz}},
    {"F8_E5M2FNUZ", {float16, false, Float8::E5M2Uz}},
    {"F8_E8M0", {bfloat16, false, Float8::E8M0}},
}};

std::optional<Encoding> encoding_named(std::string_view name) {
  for (const detail::DTypeInfo& row : detail::dtype_table) {
    if (row.safetensors == name) return Encoding{row.dtype};
  }
  for (const auto& [own, encoding] : float8_encodings) {
    if (own == name) return encoding;
  }
  return std::nullopt;
}

class Archive {
 public:
  Archive(std::string_view loader, const fs::path& path) : file_(loader, path) {
    const std::string_view bytes = file_.bytes();
    const uint64_t length = little_endian(bytes.substr(0, 8));
    if (length > std::max(most_json_bytes, bytes.size()) || (bytes.size() > 8 && bytes[8] != '{'))
      file_.raise_not("a safetensors file", "it does not start with a header");
    if (bytes.size() < 8 + length) file_.raise("is truncated within its header");
    header_ = parse_object(file_, bytes.substr(8, length));
    data_ = bytes.substr(8 + length);
  }

  Metadata metadata() const {
    Metadata found;
    const auto entry = header_.find(metadata_key);
    if (entry == header_.end() || entry->is_null()) return found;
    if (!entry->is_object() ||
        !std::all_of(entry->begin(), entry->end(), std::mem_fn(&Json::is_string)))
      file_.raise("has metadata that is not all text");
    return entry->get<Metadata>();
  }

  NamedTensors tensors() const {
    std::vector<Entry> entries;
    for (const auto& [name, entry] : header_.items()) {
      if (name != metadata_key) entries.push_back(parse(name, entry));
    }
    // Tied weights may have the very same bytes.
    std::ranges::sort(entries, {}, &Entry::range);
    for (size_t i = 1; i < entries.size(); ++i) {
      if (entries[i].range != entries[i - 1].range && entries[i].range[0] < entries[i - 1].range[1])
        file_.raise(fmt::format(R"(has data for "{}" and "{}" that overlap)", entries[i - 1].name,
                                entries[i].name));
    }
    NamedTensors found;
    for (const auto& [name, encoding, sizes, range] : entries)
      found[name] = file_.decode(data_.substr(range[0], range[1] - range[0]), encoding, sizes);
    return found;
  }

 private:
  struct Entry {
    std::string name;
    Encoding encoding;
    std::vector<uint64_t> sizes, range;
  };

  std::vector<uint64_t> numbers(const std::string& name, const Json& entry, const char* key) const {
    const auto list = entry.find(key);
    if (list == entry.end() || !list->is_array() ||
        !std::all_of(list->begin(), list->end(), std::mem_fn(&Json::is_number_unsigned)))
      file_.raise(fmt::format("has no valid {} for \"{}\"", key, name));
    return list->get<std::vector<uint64_t>>();
  }

  Entry parse(const std::string& name, const Json& entry) const {
    const auto dtype = entry.find("dtype");
    if (dtype == entry.end() || !dtype->is_string())
      file_.raise(fmt::format("has no dtype for \"{}\"", name));
    const std::optional<Encoding> known = encoding_named(dtype->get<std::string>());
    if (!known)
      file_.raise(fmt::format("has \"{}\" as {}, which has no dtype here", name,
                              dtype->get<std::string>()));
    Entry found{name, *known, numbers(name, entry, "shape"), numbers(name, entry, "data_offsets")};
    const size_t bytes = file_.bytes_for('"' + name + '"', found.sizes, found.encoding.size());
    if (found.range.size() != 2 || found.range[1] < found.range[0] ||
        found.range[1] - found.range[0] != bytes)
      file_.raise(fmt::format(
          "has offsets for \"{}\" that are not {} bytes apart, as its shape needs", name, bytes));
    if (found.range[1] > data_.size())
      file_.raise(fmt::format("is truncated: \"{}\" ends at byte {} of the data, but there are {}",
                              name, found.range[1], data_.size()));
    return found;
  }

  InputFile file_;
  Json header_;
  std::string_view data_;
};

/// As in transformers, a folder's single file comes before an index, which may be stale.
fs::path file_for(const fs::path& path) {
  if (!detail::is_folder(path)) return path;
  const fs::path single = path / "model.safetensors";
  const fs::path index = path / "model.safetensors.index.json";
  return !detail::path_exists(single) && detail::path_exists(index) ? index : single;
}

/// The names that an index puts in each shard.
std::map<fs::path, std::vector<std::string>> shards_of(const InputFile& file) {
  const Json index = parse_object(file, file.bytes());
  const auto places = index.find("weight_map");
  if (places == index.end() || !places->is_object())
    file.raise("is not an index of shards: it has no weight_map");
  std::map<fs::path, std::vector<std::string>> shards;
  for (const auto& [name, place] : places->items()) {
    const fs::path shard = place.is_string() ? place.get<std::string>() : "";
    if (shard.empty() || shard.is_absolute() || std::ranges::count(shard, "..") > 0)
      file.raise(fmt::format("does not give a file in its own folder for \"{}\"", name));
    shards[shard].push_back(name);
  }
  return shards;
}

NamedTensors map_tensors(const fs::path& path) {
  constexpr std::string_view loader = "load_safetensors";
  if (path.extension() != ".json") return Archive(loader, path).tensors();
  const InputFile index(loader, path);
  NamedTensors all;
  for (const auto& [shard, names] : shards_of(index)) {
    NamedTensors own = Archive(loader, path.parent_path() / shard).tensors();
    for (const std::string& name : names) {
      if (!all.insert(own.extract(name)).inserted)
        index.raise(fmt::format("puts \"{}\" in {}, which does not have it", name, shard.string()));
    }
  }
  return all;
}

}  // namespace

NamedTensors load_safetensors(const fs::path& path, const ReadOptions& options) {
  NamedTensors tensors = map_tensors(file_for(path));
  for (auto& [name, tensor] : tensors) {
    tensor = detail::moved(tensor, options.device);
    if (!options.mapped) tensor = detail::in_own_memory(tensor);
  }
  return tensors;
}

Metadata load_metadata(const fs::path& path) {
  constexpr std::string_view loader = "load_metadata";
  const fs::path file = file_for(path);
  if (file.extension() != ".json") return Archive(loader, file).metadata();
  Metadata all;
  for (const auto& [shard, names] : shards_of({loader, file}))
    all.merge(Archive(loader, file.parent_path() / shard).metadata());
  return all;
}

void files::save_safetensors(const fs::path& path, const NamedTensors& tensors,
                             const Metadata& metadata) {
  if (tensors.contains(std::string(metadata_key)))
    throw FormatError("save: the format keeps the name __metadata__ for itself");
  Json header = Json::object();
  if (!metadata.empty()) header[std::string(metadata_key)] = metadata;
  std::vector<Tensor> data;
  size_t end = 0;
  // With the widest elements first, each is aligned.
  for (size_t item = itemsize(complex128); item > 0; item /= 2) {
    for (const auto& [name, tensor] : tensors) {
      if (itemsize(tensor.dtype()) != item) continue;
      std::vector<int64_t> sizes;
      for (const Dim& size : tensor.shape()) sizes.push_back(size.specialize());
      const size_t begin = std::exchange(end, end + bytes_of(tensor));
      header[name] = {{"dtype", detail::info(tensor.dtype()).safetensors},
                      {"shape", sizes},
                      {"data_offsets", {begin, end}}};
      data.push_back(tensor);
    }
  }
  std::string text;
  try {
    text = header.dump();
  } catch (const Json::type_error&) {
    throw FormatError("save: names and metadata must be UTF-8 text, but one is not");
  }
  text.append(-(text.size() + 8) % 64, ' ');
  std::string length;
  for (unsigned shift = 0; shift < 64; shift += 8)
    length += static_cast<char>(text.size() >> shift);
  write_tensors("save", path, length + text, data);
}

}  // namespace gradfuse::io
