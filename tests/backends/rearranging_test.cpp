#include "support/support.h"

namespace {

constexpr std::array lengths = {0, 1, 2, 3, 4, 7, 8, 9, 15, 16, 17, 33, 131};

TEST(NativeScans, MatchTheReferenceAlongAndAcrossRows) {
  const Program program = [](const Tensors& in) {
    return Tensors{gf::cumsum(in[0] * 2, 0), gf::cumsum(in[0], 1), gf::cumprod(in[0], 0),
                   gf::cumprod(-in[0], 1),   gf::prod(in[0], 0),   gf::prod(in[0], 1)};
  };
  for (const int size : lengths)
    EXPECT_TRUE(matches_reference(program, {sample({3, size})}, 1e-6)) << size;
  for (const gf::DType dtype : all_dtypes)
    EXPECT_TRUE(matches_reference(
        program, {sample({2, 19}, dtype).to(dtype == gf::bool_ ? gf::int8 : dtype)},
        tolerance_of(dtype)))
        << dtype;
}

TEST(NativeScans, ALongRunningSumDoesNotDrift) {
  const Tensor last =
      both_ways([](auto& in) { return gf::cumsum(in[0], 0)[-1]; }, {gf::full(1 << 22, 0.1)});
  EXPECT_TRUE(has_values(last, {419430.4}, 1e-6));
}

TEST(NativeScans, AProductThatReachesZeroStaysThere) {
  const Tensor x = gf::tensor({0.0, 1e200, 1e200, -1e200});
  EXPECT_TRUE(
      has_values(both_ways([](auto& in) { return gf::cumprod(in[0], 0); }, {x}), {0, 0, 0, -0.0}));
}

TEST(NativeSort, MatchesTheReferenceForEverySizeDtypeAndLayout) {
  const Program program = [](const Tensors& in) {
    return Tensors{gf::argsort(in[0]), gf::sort(in[0], 0, {.descending = true}).values};
  };
  for (const int size : lengths)
    EXPECT_TRUE(matches_reference(program, {gf::round(sample({2, size}))}));
  for (const gf::DType dtype : all_dtypes) {
    for (const Tensor& x : other_layouts(sample({5, 11}, dtype, -100, 100)))
      EXPECT_TRUE(matches_reference(program, {x}));
  }
  EXPECT_TRUE(
      matches_reference(program, {gf::tensor<int64_t>({INT64_MAX, 0, INT64_MIN, INT64_MAX - 1})}));
}

TEST(NativeTransposition, MatchesTheReferenceAroundEachSquare) {
  const Program program = [](const Tensors& in) {
    return Tensors{gf::contiguous(gf::permute(in[0], {2, 0, 1})),
                   gf::contiguous(gf::transpose(in[0], 1, 2))};
  };
  for (const gf::DType dtype : {gf::bool_, gf::bfloat16, gf::float32, gf::int64}) {
    for (const gf::Shape& shape : {gf::Shape{3, 64, 16}, {2, 17, 131}, {30, 9, 8}})
      EXPECT_TRUE(matches_reference(program, {sample(shape, dtype)}));
  }
}

TEST(NativeConcatenation, MatchesTheReferenceAroundEachVectorWidth) {
  const Program program = [](const Tensors& in) {
    return Tensors{gf::concat({in[0], in[1] * 2, gf::flip(in[0], 1)}, 1),
                   gf::pad(in[0], {2, 1, 1, 0}, {.value = 7}), gf::stack({in[0], -in[0]}, -1)};
  };
  for (const int size : lengths)
    EXPECT_TRUE(matches_reference(program, {sample({3, size}), sample({3, 5})}));
}

TEST(NativeConcatenation, EqualPartsShareTheirCode) {
  const auto compiled = gf::compile([](const Tensors& parts) { return gf::stack(parts); });
  EXPECT_TRUE(
      close(compiled(gf::unbind(gf::arange(300, {gf::int8}))), gf::arange(300, {gf::int8})));
  EXPECT_LE(compiled.stats().kernels_compiled, 2);
}

TEST(NativeFactorizations, MatchTheReferenceOnABatchThatThreadsShare) {
  const Program program = [](const Tensors& in) {
    const Tensor positive = gf::matmul(in[0], gf::transpose(in[0], -1, -2)) + gf::eye(17);
    const Tensor factor = gf::linalg::cholesky(positive);
    const auto [sign, logarithm] = gf::linalg::slogdet(in[0]);
    return Tensors{factor, sign, logarithm, gf::linalg::solve(in[0], in[1]),
                   gf::linalg::solve_triangular(factor, in[1], {})};
  };
  EXPECT_TRUE(matches_reference(
      program, {sample({5, 17, 17}, gf::float64), sample({17, 3}, gf::float64)}, 1e-9));
}

TEST(NativeFactorizations, AnInfiniteRightSideGivesWhatTheReferenceDoes) {
  const Program solve = [](const Tensors& in) { return Tensors{gf::linalg::solve(in[0], in[1])}; };
  const Tensor a = floats({4, 1, 1, 1, 4, 1, 1, 1, 4}, {3, 3});
  EXPECT_TRUE(matches_reference(solve, {a, floats({inf, 1, 1, 1, inf, 1, 1, 1, inf}, {3, 3})}));
}

}  // namespace
