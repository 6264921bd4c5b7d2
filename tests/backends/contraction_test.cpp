#include "support/support.h"

namespace {

Tensors product(const Tensors& in) { return {gf::matmul(in[0], in[1])}; }

/// Small integers make every sum exact, in whatever order it is taken.
Tensor whole(const gf::Shape& shape, gf::DType dtype = gf::float32) {
  return other_layouts(sample(shape, gf::int32, -4, 4).to(dtype))[0];
}

TEST(NativeContraction, MatchesTheReferenceAroundEachTileSize) {
  for (const int size : {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 15, 16, 17, 63, 64, 65}) {
    EXPECT_TRUE(matches_reference(product, {sample({size, 11}), sample({11, 19})}, 1e-5));
    EXPECT_TRUE(matches_reference(product, {sample({13, size}), sample({size, 32})}, 1e-5));
    EXPECT_TRUE(matches_reference(product, {sample({13, 10}), sample({10, size})}, 1e-5));
  }
}

TEST(NativeContraction, ReadsEveryLayoutOfBothOperands) {
  Tensors lefts = other_layouts(sample({13, 21}));
  Tensors rights = other_layouts(sample({21, 35}));
  lefts.push_back(gf::expand(sample(21), {13, 21}));
  rights.push_back(gf::expand(sample({21, 1}), {21, 35}));
  for (const Tensor& left : lefts) {
    for (const Tensor& right : rights) EXPECT_TRUE(matches_reference(product, {left, right}, 1e-5));
  }
}

TEST(NativeContraction, MatchesTheReferenceForEveryDtype) {
  for (const gf::DType dtype : std::span(all_dtypes).subspan(1)) {
    const Tensor right = whole({9, 21}, dtype);
    for (const Tensor& layout : {gf::contiguous(right), other_layouts(right)[2], right}) {
      EXPECT_TRUE(matches_reference(product, {whole({7, 9}, dtype), layout}, 1e-30));
    }
    EXPECT_TRUE(matches_reference(product, {whole(9, dtype), right}, 1e-30));
  }
}

TEST(NativeContraction, CoversSeveralBlocksOfEachAxis) {
  for (const auto& [rows, depth, columns] :
       {std::tuple(7, 2100, 70), {1100, 5, 19}, {14, 40, 1100}}) {
    const Tensor left = gf::contiguous(whole({rows, depth}));
    const Tensor right = gf::contiguous(whole({depth, columns}));
    EXPECT_TRUE(matches_reference(product, {left, right}, 1e-30));
    EXPECT_TRUE(
        matches_reference(product, {other_layouts(left)[2], other_layouts(right)[2]}, 1e-30));
  }
}

TEST(NativeContraction, BroadcastsBatchesAndTakesVectors) {
  const std::vector<std::pair<gf::Shape, gf::Shape>> cases = {{{2, 3, 5, 7}, {3, 7, 9}},
                                                              {{2, 1, 5, 7}, {1, 4, 7, 3}},
                                                              {{3, 5, 7}, {7, 9}},
                                                              {{5, 7}, {3, 7, 9}},
                                                              {7, {3, 7, 9}},
                                                              {{3, 5, 7}, 7},
                                                              {19, 19},
                                                              {700, {700, 9}}};
  for (const auto& [left, right] : cases) {
    EXPECT_TRUE(matches_reference(product, {sample(left), sample(right)}, 2e-5));
  }
}

TEST(NativeContraction, FusesAnEpilogueWithSeveralInputsAndOutputs) {
  const Program program = [](const Tensors& in) {
    const Tensor sum = gf::matmul(in[0], in[1]) + in[2];
    return Tensors{sum, gf::tanh(sum) * in[3], (sum > 100).to(gf::uint8)};
  };
  for (const int width : {3, 16, 37}) {
    const Tensors inputs = {sample({14, 9}), sample({9, width}), sample(width),
                            other_layouts(sample({14, width}))[2]};
    EXPECT_TRUE(matches_reference(program, inputs, 1e-5));
    const auto compiled = gf::compile(program);
    compiled(inputs);
    EXPECT_EQ(compiled.stats().kernels, 1);
  }
}

TEST(NativeContraction, ASymbolicDepthMayBeZero) {
  const auto compiled = gf::compile(
      [](const Tensor& a, const Tensor& b) {
        const gf::Dim depth = a.size(1) - 2;
        return gf::matmul(gf::narrow(a, 1, 0, depth), gf::narrow(b, 0, 0, depth)) + 1;
      },
      {.dynamic = true});
  EXPECT_TRUE(close(compiled(gf::ones({3, 6}), gf::ones({6, 5})), gf::full({3, 5}, 5.0)));
  EXPECT_TRUE(close(compiled(gf::ones({3, 2}), gf::ones({2, 5})), gf::ones({3, 5})));
}

}  // namespace
