#include <algorithm>

#include "support/support.h"

namespace {

std::vector<int64_t> order_of(const gf::io::BatchOptions& options) {
  const Tensor rows = gf::arange(10);
  std::vector<int64_t> seen;
  for (const auto& [x, y] :
       gf::io::Batches(std::pair(rows, gf::unsqueeze(rows * 2, 1)), 4, options)) {
    EXPECT_TRUE(close(gf::flatten(y), x * 2));
    std::ranges::copy(x.to_vector<int64_t>(), std::back_inserter(seen));
  }
  return seen;
}

TEST(Batches, VisitEachRowOnceInASeededOrder) {
  const std::vector<int64_t> plain = order_of({.shuffle = false});
  EXPECT_EQ(plain, gf::arange(10).to_vector<int64_t>());
  gf::manual_seed(7);
  const std::vector<int64_t> first = order_of({});
  EXPECT_THAT(first, testing::UnorderedElementsAreArray(plain));
  EXPECT_NE(order_of({}), first);
  EXPECT_EQ(order_of({.generator = gf::Generator(7)}), first);
  EXPECT_EQ(order_of({.drop_last = true}).size(), 8);
}

TEST(Batches, RefuseBadArguments) {
  EXPECT_RAISES(gf::ShapeError, gf::io::Batches(gf::ones(3), 0), "at least 1");
  EXPECT_RAISES(gf::ShapeError, gf::io::Batches(std::pair(gf::ones(3), gf::ones(4)), 2),
                "[3] first and [4]");
  EXPECT_RAISES(gf::IndexError, gf::io::Batches(gf::ones(3), 2)[2], "[0, 2), but got 2");
}

}  // namespace
