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

/// Concatenations of two views, which only elementwise work uses.
Tensors stencils(const Tensors& in) {
  const Tensor& x = in[0];
  const auto rotated = [&](int64_t axis, int64_t by) {
    const gf::Dim rest = x.shape()[static_cast<size_t>(axis)] - by;
    return gf::concat({gf::narrow(x, axis, rest, by), gf::narrow(x, axis, 0, rest)}, axis);
  };
  const Tensor shifted = gf::pad(gf::narrow(x, 1, 2, x.shape()[1] - 2), {0, 2}, {.value = 3});
  return {rotated(1, 1) + rotated(0, 1) * x, shifted - x, gf::sum(rotated(1, 19) * x, 0),
          gf::amax(rotated(0, 2) - rotated(1, 63), 1), gf::sum(rotated(1, 40) + 1)};
}

TEST(NativeConcatenation, OneOfViewsMatchesTheReferenceInEachKindOfKernel) {
  for (const int size : {64, 65, 79, 131, 9001})
    EXPECT_TRUE(matches_reference(stencils, {sample({5, size}, gf::float64)}, 1e-10)) << size;
  for (const gf::DType dtype : {gf::int8, gf::int32, gf::int64, gf::float32}) {
    for (const Tensor& x : other_layouts(gf::round(sample({19, 67}, gf::float32, -9, 9)).to(dtype)))
      EXPECT_TRUE(matches_reference(stencils, {x})) << dtype;
  }

  const Program after_a_product = [](const Tensors& in) {
    return Tensors{gf::matmul(in[0], in[1]) + gf::roll(in[2], 3, 1) * gf::roll(in[2], 1, 0)};
  };
  EXPECT_TRUE(matches_reference(after_a_product,
                                {sample({29, 12}), sample({12, 83}), sample({29, 83})}, 1e-5));
}

TEST(NativeConcatenation, OneOfRepeatedElementsReadsNothingBeyondThem) {
  const Program program = [](const Tensors& in) {
    const Tensor columns = gf::concat({gf::expand(in[0], {3, 70}), gf::expand(in[1], {2, 70})});
    const Tensor rows = gf::concat({gf::expand(in[0], {3, 30}), gf::expand(in[0][1], {3, 41})}, 1);
    return Tensors{columns * 2, rows + gf::concat({gf::arange(9).to(gf::float32), in[2]})};
  };
  EXPECT_TRUE(matches_reference(program, {sample({3, 1}), sample({2, 1}), sample(62)}));
}

TEST(NativeConcatenation, AStencilsGradientIsRightInAScanThatOutgrowsTheCache) {
  const Program program = [](const Tensors& in) {
    return Tensors{gf::grad([](const Tensor& start) {
      const auto step = [](const Tensor& x, const Tensor& rate) {
        const Tensor next = x + rate * (gf::roll(x, 1, 0) - x) * gf::sin(gf::roll(x, -1, 0));
        return std::pair(next, gf::sum(next * next));
      };
      return gf::sum(gf::scan(step, start, gf::full(1100, 1e-4, {gf::float64})).second);
    })(in[0])};
  };
  const Tensor start = sample(259, gf::float64);
  EXPECT_TRUE(close(gf::compile(program)(Tensors{start})[0], program({start})[0], 1e-9));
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
