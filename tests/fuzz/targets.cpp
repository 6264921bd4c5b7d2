#include "targets.h"

#include <gradfuse/gradfuse.h>

#include <cstring>
#include <fstream>
#include <sstream>

#include "codegen/cache/disk_cache.h"
#include "core/support/hash.h"
#include "onnx/writer.h"

namespace {

namespace fs = std::filesystem;
namespace gf = gradfuse;
using gf::Tensor;
using Seeds = std::vector<std::string>;
using namespace std::string_literals;

fs::path written(const fs::path& path, std::string_view bytes) {
  fs::remove(path);
  std::ofstream(path, std::ios::binary) << bytes;
  return path;
}

std::string contents(const fs::path& path) {
  return (std::ostringstream() << std::ifstream(path, std::ios::binary).rdbuf()).str();
}

template <class Number>
std::string bytes_of(Number number) {
  return {reinterpret_cast<const char*>(&number), sizeof number};
}

/// Reads every element, so that a tensor which reaches past its file is found.
void touch(const Tensor& x) {
  gf::ExecutionContext context;
  context.backend = "reference";
  const auto scope = context.enter();
  if (x.numel() > 0 && x.numel() < 100'000) gf::any(x);
}

template <class Load>
void unless_refused(const Load& load) {
  try {
    load();
  } catch (const gf::FormatError&) {
    return;
  }
}

void read_idx(std::string_view input, const fs::path& scratch) {
  unless_refused([&] { touch(gf::io::load_idx(written(scratch / "x", input))); });
}

Seeds idx_seeds(const fs::path&) {
  const std::string plain = "\0\0\x08\x02\0\0\0\x02\0\0\0\x03uvwxyz"s;
  // gzip, with one block that is stored as it is.
  const std::string zipped = "\x1f\x8b\x08\0\0\0\0\0\0\x03\x01\x12\0\xed\xff"s + plain +
                             bytes_of(uint32_t{0x1a503082}) + bytes_of(uint32_t{18});
  return {plain, zipped, "\0\0\x0d\x01\0\0\0\x01\x3f\x80\0\0"s};
}

void read_npy(std::string_view input, const fs::path& scratch) {
  unless_refused([&] { touch(gf::io::load_npy(written(scratch / "x", input))); });
}

Seeds npy_seeds(const fs::path& scratch) {
  Seeds seeds;
  for (const Tensor& x : {gf::ones({2, 3}), gf::tensor(true), gf::zeros({0, 4}, {gf::int64})}) {
    gf::io::save_npy(scratch / "x", x);
    seeds.push_back(contents(scratch / "x"));
  }
  return seeds;
}

void read_npz(std::string_view input, const fs::path& scratch) {
  unless_refused([&] {
    for (const auto& [name, x] : gf::io::load_npz(written(scratch / "x", input))) touch(x);
  });
}

Seeds npz_seeds(const fs::path& scratch) {
  Seeds seeds;
  for (const bool compressed : {false, true}) {
    gf::io::save_npz(scratch / "x", {{"a", gf::ones({2, 3})}, {"b/c", gf::tensor(true)}},
                     {compressed});
    seeds.push_back(contents(scratch / "x"));
  }
  return seeds;
}

/// An input is JSON, a zero, and the data. Mutations would otherwise stop at a wrong length.
std::pair<std::string, std::string> json_and_data(std::string_view input) {
  const size_t end = std::min(input.find('\0'), input.size());
  return {std::string(input.substr(0, end)),
          std::string(input.substr(std::min(end + 1, input.size())))};
}

void read_safetensors(std::string_view input, const fs::path& scratch) {
  const auto [json, data] = json_and_data(input);
  const std::string whole = bytes_of(uint64_t{json.size()}) + json + data;
  for (const fs::path& path :
       {written(scratch / "raw", input), written(scratch / "whole", whole)}) {
    unless_refused([&] {
      for (const auto& [name, x] : gf::io::load_safetensors(path)) touch(x);
      gf::io::load_metadata(path);
    });
  }
}

Seeds safetensors_seeds(const fs::path& scratch) {
  const gf::Variable tied(gf::ones({2, 2}, {gf::bfloat16}));
  gf::io::save(scratch / "x", std::tuple(tied, tied, gf::arange(3), gf::tensor(true)));
  const std::string file = contents(scratch / "x");
  uint64_t length = 0;
  std::memcpy(&length, file.data(), sizeof length);
  return {file, file.substr(8, length) + '\0' + file.substr(8 + length)};
}

/// The header gets a right checksum, so that what lies behind that check is reached too.
void read_program(std::string_view input, const fs::path& scratch) {
  const auto [json, data] = json_and_data(input);
  const std::string header =
      "GRADFUSE" + bytes_of(uint32_t{1}) + bytes_of(uint64_t{json.size()}) + json;
  const std::string whole = header + bytes_of(gf::detail::hash_bytes(header)) + data;
  for (const fs::path& path : {written(scratch / "raw", input), written(scratch / "whole", whole)})
    unless_refused([&] { gf::load_program(path).save(scratch / "again"); });
}

Seeds program_seeds(const fs::path& scratch) {
  Seeds files = {contents(TEST_FOLDER "/export/version_1.gfp")};
  const auto add = [&](const auto& function) {
    gf::export_program(function, gf::compiler::mark_dynamic(gf::ones({4, 3}), 0))
        .save(scratch / "x");
    files.push_back(contents(scratch / "x"));
  };
  add(gf::nn::Linear(3, 2));
  add([](const Tensor& x) { return gf::avg_pool1d(gf::concat({x, gf::flip(x, 1)}, 1), 2); });
  add([](const Tensor& x) { return gf::gather(x, 1, gf::argsort(x, 1)) + gf::rand(3); });
  add([](const Tensor& x) {
    return gf::scan([](const Tensor& c, const Tensor& row) { return std::pair(c + row, c); }, x[0],
                    x);
  });
  Seeds seeds = {files[1]};
  for (const std::string& file : files) {
    uint64_t length = 0;
    std::memcpy(&length, &file[12], sizeof length);
    seeds.push_back(file.substr(20, length) + '\0' + file.substr(28 + length));
  }
  return seeds;
}

void read_onnx(std::string_view input, const fs::path& scratch) {
  written(scratch / "data", "0123456789abcdef");
  unless_refused([&] {
    for (const auto& [name, x] : gf::onnx::load(written(scratch / "x", input)).weights()) touch(x);
  });
}

Seeds onnx_seeds(const fs::path&) {
  using namespace onnx_writer;
  const auto holding = [](const std::string& initializers) {
    return model(graph({node("Identity", {"w"}, {"y"})}, {}, {port("y")}) + initializers);
  };
  const std::string named = message({{8, "w"}, {1, int64_t{4}}});
  const std::string elsewhere =
      message({{2, int64_t{1}}, {14, int64_t{1}}, {13, message({{1, "location"}, {2, "data"}})}});
  const std::string sparse =
      message({{1, tensor("w", gf::ones(2))}, {2, tensor("", gf::arange(2))}, {3, int64_t{5}}});
  return {classifier(), with_control_flow(), holding(repeated(5, {named + elsewhere})),
          holding(repeated(5, {named + message({{2, int64_t{23}}, {9, "ab"}})})),
          holding(repeated(15, {sparse}))};
}

fs::path stored_entry(const gf::detail::codegen::DiskCache& cache, const fs::path& scratch) {
  cache.store("key", "object");
  return *fs::directory_iterator(scratch / "kernels");
}

std::string with_checksum(std::string_view rest) {
  return gf::detail::fingerprint(rest) + std::string(rest);
}

/// A file is a hit just if it has a right checksum and the key, and then it gives all that follows.
/// libFuzzer learns checksums from comparisons, so an input as it stands can be such a file too.
void read_cache_entry(std::string_view input, const fs::path& scratch) {
  constexpr size_t checksum_size = 32;
  constexpr std::string_view heading = "3\nkey";
  const gf::detail::codegen::DiskCache cache(scratch);
  const fs::path entry = stored_entry(cache, scratch);
  for (const std::string& file : {std::string(input), with_checksum(input)}) {
    const std::string rest = file.substr(std::min(checksum_size, file.size()));
    std::optional<std::string> object;
    if (file == with_checksum(rest) && rest.starts_with(heading))
      object = rest.substr(heading.size());
    written(entry, file);
    if (cache.find("key") != object) std::abort();
  }
}

Seeds cache_entry_seeds(const fs::path& scratch) {
  return {contents(stored_entry(gf::detail::codegen::DiskCache(scratch), scratch)), "3\nkeyobject",
          with_checksum("3\nkeyanother object")};
}

/// After the equation and a zero, each byte is a size, or starts another operand.
void read_einsum(std::string_view input, const fs::path&) {
  const auto [equation, sizes] = json_and_data(input);
  std::vector<gf::Shape> shapes(1);
  for (const char size : sizes.substr(0, 12)) {
    if (size == ',') {
      shapes.emplace_back();
    } else {
      shapes.back().push_back(size & 3);
    }
  }
  gf::ExecutionContext context;
  context.backend = "meta";
  const auto scope = context.enter();
  std::vector<Tensor> operands;
  for (const gf::Shape& shape : shapes) operands.push_back(gf::zeros(shape));
  try {
    gf::einsum(equation, operands);
  } catch (const gf::Error&) {
    return;
  }
}

Seeds einsum_seeds(const fs::path&) {
  return {
      "ij,jk->ik\0"
      "23,32"s,
      "...ii->...i\0"
      "233"s,
      "a b,...b , A\0"
      "12,322,3"s};
}

}  // namespace

std::map<std::string, FuzzTarget> fuzz_targets() {
  return {{"cache_entry", {read_cache_entry, cache_entry_seeds}},
          {"einsum", {read_einsum, einsum_seeds}},
          {"idx", {read_idx, idx_seeds}},
          {"npy", {read_npy, npy_seeds}},
          {"npz", {read_npz, npz_seeds}},
          {"onnx", {read_onnx, onnx_seeds}},
          {"program", {read_program, program_seeds}},
          {"safetensors", {read_safetensors, safetensors_seeds}}};
}
