#include <zlib.h>

#include <fstream>

#include "support/support.h"

namespace {

using namespace std::string_literals;

class LoadIdx : public testing::Test {
 protected:
  Tensor load(const std::string& bytes) const {
    std::ofstream(path, std::ios::binary) << bytes;
    return gf::io::load_idx(path);
  }

  std::string gzipped(const std::string& bytes) const {
    gzFile file = gzopen(path.c_str(), "wb");
    gzfwrite(bytes.data(), 1, bytes.size(), file);
    gzclose(file);
    std::ifstream written(path, std::ios::binary);
    return {std::istreambuf_iterator<char>(written), {}};
  }

  TemporaryFolder folder;
  std::filesystem::path path = folder.path() / "data.idx";
  std::string matrix = "\0\0\x08\x02\0\0\0\x02\0\0\0\x03\1\2\3\4\5\xff"s;
};

TEST_F(LoadIdx, ReadsPlainAndGzippedFiles) {
  const Tensor expected = gf::tensor<uint8_t>({{1, 2, 3}, {4, 5, 255}});
  EXPECT_TRUE(close(load(matrix), expected));
  EXPECT_TRUE(close(load(gzipped(matrix)), expected));
}

TEST_F(LoadIdx, ReadsEveryElementTypeBigEndian) {
  EXPECT_TRUE(close(load("\0\0\x09\0\xfe"s), gf::tensor(int8_t{-2})));
  EXPECT_TRUE(close(load("\0\0\x0b\0\xff\0"s), gf::tensor(int16_t{-256})));
  EXPECT_TRUE(close(load("\0\0\x0c\0\0\1\0\0"s), gf::tensor(65536)));
  EXPECT_TRUE(close(load("\0\0\x0d\0\x3f\xc0\0\0"s), gf::tensor(1.5F)));
  EXPECT_TRUE(close(load("\0\0\x0e\0\xc0\0\0\0\0\0\0\0"s), gf::tensor(-2.0)));
  EXPECT_EQ(load("\0\0\x08\x02\0\0\0\0\0\0\0\x03"s).shape(), gf::Shape({0, 3}));
}

TEST_F(LoadIdx, NamesAMissingFileAndAFolder) {
  EXPECT_RAISES(gf::FormatError, gf::io::load_idx(path), "data.idx cannot be opened: No such file");
  EXPECT_RAISES(gf::FormatError, gf::io::load_idx(folder.path()), "Is a directory");
}

TEST_F(LoadIdx, RefusesAFileCutAnywhere) {
  for (const std::string& whole : {matrix, gzipped(matrix)}) {
    for (size_t size = 0; size < whole.size(); ++size) {
      EXPECT_RAISES(gf::FormatError, load(whole.substr(0, size)), "data.idx is truncated") << size;
    }
  }
}

TEST_F(LoadIdx, RefusesOtherDamage) {
  EXPECT_RAISES(gf::FormatError, load("<html>"), "is not an IDX file");
  EXPECT_RAISES(gf::FormatError, load(matrix + "x"), "has more than the 6 bytes");
  EXPECT_RAISES(gf::FormatError, load("\0\0\x08\x02"s + std::string(8, '\xff')),
                "impossibly large");
  EXPECT_RAISES(gf::FormatError, load("\0\0\x0e\x01\xff\xff\xff\xff"s), "but it has 0");
  std::string flipped = gzipped(matrix);
  flipped[flipped.size() - 6] ^= 1;
  EXPECT_RAISES(gf::FormatError, load(flipped), "is damaged");
}

}  // namespace
