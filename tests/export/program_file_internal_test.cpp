#include <nlohmann/json.hpp>

#include <random>

#include "core/support/hash.h"
#include "support/c_program.h"

// Files whose checksums are right, and whose contents are not.
namespace {

using Json = nlohmann::json;

class ForgedProgram : public testing::Test {
 protected:
  ForgedProgram() {
    const std::string bytes = read_file(TEST_FOLDER "/export/version_1.gfp");
    uint64_t length = 0;
    std::memcpy(&length, &bytes[12], sizeof length);
    json_ = Json::parse(bytes.substr(20, length));
    weights_ = bytes.substr(28 + length);
  }

  gf::ExportedProgram load(const Json& json, uint32_t version = 1) const {
    const auto bytes_of = [](auto number) {
      return std::string(reinterpret_cast<const char*>(&number), sizeof number);
    };
    const std::string text = json.dump();
    const std::string header =
        "GRADFUSE" + bytes_of(version) + bytes_of(uint64_t{text.size()}) + text;
    write_file(folder_.path() / "forged",
               header + bytes_of(gf::detail::hash_bytes(header)) + weights_);
    return gf::load_program(folder_.path() / "forged");
  }

  gf::ExportedProgram load_with(const std::string& pointer, const Json& value) const {
    Json changed = json_;
    changed[Json::json_pointer("/entry_points/forward/0" + pointer)] = value;
    return load(changed);
  }

  TemporaryFolder folder_;
  Json json_;
  std::string weights_;
};

TEST_F(ForgedProgram, ANewerVersionIsRefused) {
  EXPECT_FALSE(load(json_).weights().empty());
  EXPECT_RAISES(gf::FormatError, load(json_, 2),
                "has version 2 of the format, but this release knows only 1. Use a newer release");
}

TEST_F(ForgedProgram, GraphsAreVerified) {
  EXPECT_RAISES(gf::FormatError, load_with("/cases/0/graph/nodes/5/op", "teleport"),
                "there is no operation \"teleport\"");
  EXPECT_RAISES(gf::FormatError, load_with("/cases/0/graph/nodes/5", {{"op", "neg"}, {"in", {5}}}),
                "must be below 5");
  EXPECT_RAISES(gf::FormatError, load_with("/cases/0/graph/outputs", Json::array()),
                "must have 0 tensors");
  EXPECT_RAISES(gf::FormatError, load_with("/cases/0/weights", Json::array()),
                "an input has no source");
  EXPECT_RAISES(gf::FormatError, load_with("/cases", Json::array()), "has no graph");
  Json squares = {{"symbol", 0}, {"add", {0}, 1}};
  for (int row = 1; row < 40; ++row) squares.push_back({"multiply", {row}, {row}});
  EXPECT_RAISES(gf::FormatError, load_with("/sizes", squares), "at most 1024 factors");
}

TEST_F(ForgedProgram, AnyOtherValueLoadsOrIsRefused) {
  const Json flat = json_.flatten();
  const Json values = {0,       1,     2,      -1,     40,      INT64_MAX, INT64_MIN,     true,
                       nullptr, "add", "call", "cond", "while", "int64",   Json::array(), {0}};
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  int refused = 0;
  for (int trial = 0; trial < 60; ++trial) {
    Json changed = json_;
    changed[Json::json_pointer(
        std::next(flat.begin(), static_cast<ptrdiff_t>(random() % flat.size())).key())] =
        values[random() % values.size()];
    try {
      load(changed);
    } catch (const gf::FormatError&) {
      ++refused;
    }
  }
  EXPECT_GT(refused, 30);
}

}  // namespace
