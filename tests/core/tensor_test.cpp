#include "support/support.h"

namespace {

TEST(Tensor, KeepsTheElementTypeAndNestingOfItsData) {
  EXPECT_EQ(gf::tensor({1.0, 2.0}).dtype(), gf::float64);
  EXPECT_EQ(gf::tensor(3).dtype(), gf::int32);
  EXPECT_EQ(gf::tensor(std::vector{true, false}).to_vector<bool>(), std::vector({true, false}));
  const Tensor x = gf::tensor({{1.F, 2.F, 3.F}, {4.F, 5.F, 6.F}});
  EXPECT_EQ(x.shape(), gf::Shape({2, 3}));
  EXPECT_EQ(x[1][-1].item<int>(), 6);
  EXPECT_EQ(x.data<float>()[3], 4);
}

TEST(Tensor, RefusesBadData) {
  EXPECT_RAISES(gf::ShapeError, gf::tensor({{1, 2}, {3}}), "one length, but got 2 and 1");
  EXPECT_RAISES(gf::DTypeError, gf::tensor({300}, {gf::uint8}), "must fit in uint8, but got 300");
  EXPECT_RAISES(gf::Error, gf::from_blob<float>(nullptr, 3), "null");
  EXPECT_RAISES(gf::Error, Tensor() + 1, "default-constructed");
}

TEST(Tensor, RefusesBadReads) {
  const Tensor x = gf::ones({2, 3});
  EXPECT_RAISES(gf::ShapeError, x.item<float>(), "one element, but got float32[2, 3]");
  EXPECT_RAISES(gf::DTypeError, x.data<double>(), "float64");
  EXPECT_RAISES(gf::ShapeError, gf::transpose(x, 0, 1).data<float>(), "contiguous");
  EXPECT_RAISES(gf::IndexError, x.size(2), "[-2, 1], but got 2");
  EXPECT_RAISES(gf::IndexError, x[2], "tensor_test.cpp:");
}

TEST(Tensor, BorrowedMemoryIsLiveUntilSomethingKeepsIt) {
  std::array<float, 2> memory = {1, 2};
  const Tensor x = gf::from_blob(memory.data(), 2);
  const Variable kept(x);
  gf::GradientTape tape;
  tape.watch(x);
  const Tensor y = x * x;
  memory[0] = 7;
  EXPECT_TRUE(has_values(x, {7, 2}));
  EXPECT_TRUE(has_values(kept, {1, 2}));
  EXPECT_TRUE(has_values(tape.gradient(y, x), {2, 4}));
}

TEST(Tensor, PrintsAsNumPyDoes) {
  EXPECT_EQ(to_string(floats({1, 2.5, -3, 40}, {2, 2})), "[[ 1.   2.5]\n [-3.  40. ]]");
  EXPECT_EQ(to_string(gf::arange(2000)), "[   0    1    2 ... 1997 1998 1999]");
  EXPECT_EQ(to_string(floats({1e-5, 1, not_a_number})), "[1.e-05 1.e+00    nan]");
  EXPECT_EQ(to_string(gf::tensor({true, false})), "[ True False]");
  EXPECT_EQ(to_string(gf::tensor(0.1F)), "0.1");
  EXPECT_EQ(to_string(gf::zeros({0, 3})), "[]");
}

TEST(Dim, DivisionRoundsDown) {
  EXPECT_EQ(gf::Dim(-7) / 2, -4);
  EXPECT_EQ(gf::Dim(-7) % 2, 1);
  EXPECT_RAISES(gf::ShapeError, gf::Dim(1) / 0, "by zero");
  EXPECT_RAISES(gf::ShapeError, gf::Dim(INT64_MAX) + 1, "64 bits");
}

}  // namespace
