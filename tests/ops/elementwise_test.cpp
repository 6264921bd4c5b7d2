#include "support/support.h"

namespace {

TEST(Promotion, FollowsPyTorchButNeverDemotesFloat64) {
  const auto of = [](gf::DType dtype, const gf::Shape& shape = 2) {
    return gf::ones(shape, {dtype});
  };
  EXPECT_EQ((of(gf::int64) * 0.5).dtype(), gf::float32);
  EXPECT_EQ((of(gf::float16) * 0.5).dtype(), gf::float16);
  EXPECT_EQ((of(gf::uint8) + 1).dtype(), gf::uint8);
  EXPECT_EQ((of(gf::bool_) + 1).dtype(), gf::int64);
  EXPECT_EQ((of(gf::int32) + of(gf::int64, {})).dtype(), gf::int32);
  EXPECT_EQ((of(gf::int64) + of(gf::float16, {})).dtype(), gf::float16);
  EXPECT_EQ((of(gf::float16) + of(gf::bfloat16)).dtype(), gf::float32);
  EXPECT_EQ((of(gf::int32) / of(gf::int32)).dtype(), gf::float32);
  EXPECT_EQ((of(gf::float32) + of(gf::float64, {})).dtype(), gf::float64);
}

TEST(Elementwise, GivesKnownValues) {
  const Tensor x = floats({-2, 0, 4});
  EXPECT_TRUE(has_values(1 - x / 2 + gf::square(x), {6, 1, 15}));
  EXPECT_TRUE(has_values(gf::abs(x) * gf::sign(x), {-2, 0, 4}));
  EXPECT_TRUE(has_values(gf::maximum(x, 1) + gf::minimum(x, 1), {-1, 1, 5}));
  EXPECT_TRUE(has_values(gf::sqrt(x), {not_a_number, 0, 2}));
  EXPECT_TRUE(has_values(gf::where(gf::logical_or(x > 0, x <= -2), x, 9), {-2, 9, 4}));
  EXPECT_TRUE(has_values(gf::isnan(x / x), {0, 1, 0}));
  Tensor y = x;
  y += x;
  y *= 2;
  EXPECT_TRUE(has_values(y, {-8, 0, 16}));
}

TEST(Elementwise, ComparesWithNumbersOutsideTheDtype) {
  const Tensor bytes = gf::tensor<uint8_t>({44, 255});
  EXPECT_TRUE(has_values(bytes == 300, {0, 0}));
  EXPECT_TRUE(has_values(bytes > -1, {1, 1}));
  EXPECT_RAISES(gf::DTypeError, gf::maximum(bytes, 300), "must fit in uint8");
}

TEST(Elementwise, ErrorsNameTheOperationTheOperandsAndTheLine) {
  const std::string line = "(elementwise_test.cpp:" + std::to_string(__LINE__ + 1) + ")";
  const auto wrong = [] { return gf::ones({2, 3}) + gf::ones(4); };
  EXPECT_RAISES(gf::ShapeError, wrong(),
                "add: the shapes must broadcast, but got float32[2, 3] and float32[4] " + line);
  EXPECT_RAISES(gf::DTypeError, gf::where(gf::ones(2), 1, 2), "the condition must be bool");
  EXPECT_RAISES(gf::DTypeError, -gf::tensor({true}), "neg: needs numbers, but got bool");
}

TEST(Numerics, NothingIsFoldedAway) {
  const Tensor x = floats({inf, not_a_number, -3});
  EXPECT_TRUE(has_values(both_ways([](auto& in) { return in[0] * 0; }, {x}),
                         {not_a_number, not_a_number, -0.0}));
  EXPECT_TRUE(has_values(both_ways([](auto& in) { return gf::sub(in[0], in[0]); }, {x}),
                         {not_a_number, not_a_number, 0}));
  EXPECT_TRUE(
      has_values(both_ways([](auto& in) { return gf::log(gf::exp(in[0])); }, {floats({95, -120})}),
                 {inf, -inf}));
  EXPECT_TRUE(has_values(
      both_ways([](auto& in) { return gf::sqrt(in[0] * in[0]); }, {floats({3e25})}), {inf}));
}

TEST(Numerics, AProductIsRoundedBeforeEveryUse) {
  const auto program = [](auto& in) { return gf::softmax(in[0] * 0.7, 0); };
  EXPECT_TRUE(has_values(both_ways(program, {floats({3e10, 1e10, -2e10})}), {1, 0, 0}));
}

TEST(Numerics, ActivationsSurviveExtremes) {
  EXPECT_TRUE(has_values(gf::tanh(floats({-200, 60, -0.0})), {-1, 1, -0.0}));
  EXPECT_FLOAT_EQ(gf::tanh(floats({1e-6})).item<float>(), 1e-6F);
  EXPECT_TRUE(has_values(gf::relu(floats({not_a_number})), {not_a_number}));
  EXPECT_TRUE(has_values(gf::log_softmax(floats({0, -1000, -inf}), 0), {0, -1000, -inf}));
}

TEST(Numerics, FusedBytesWrap) {
  const Tensor bytes = gf::tensor<uint8_t>({250, 3});
  EXPECT_TRUE(has_values(
      both_ways([](auto& in) { return gf::floor_divide(in[0] + 10, 2); }, {bytes}), {2, 6}));
  EXPECT_TRUE(close(gf::sum(bytes), gf::tensor(int64_t{253})));
}

TEST(Factories, GiveKnownValues) {
  EXPECT_TRUE(close(gf::arange(5, 0, -2), gf::tensor<int64_t>({5, 3, 1})));
  EXPECT_TRUE(close(gf::arange(0, 1, 0.25), floats({0, 0.25, 0.5, 0.75})));
  EXPECT_TRUE(close(gf::full(2, 7), gf::tensor<int64_t>({7, 7})));
  EXPECT_TRUE(close(gf::full_like(gf::ones(2), 7) + gf::ones_like(gf::zeros(2)), floats({8, 8})));
  EXPECT_TRUE(gf::zeros_like(gf::ones({2, 3})).is_contiguous());
  EXPECT_RAISES(gf::ShapeError, gf::zeros({2, -1}), "zeros: sizes must not be negative");
  EXPECT_RAISES(gf::ShapeError, gf::arange(3, 1), "must lead from the start to the end");
  EXPECT_RAISES(gf::Error, gf::arange(0, 3, 0), "not zero");
}

TEST(Numerics, ANumberIsNotRoundedTo16Bits) {
  const Tensor x = gf::tensor({1024, 0}, {gf::float16});
  EXPECT_TRUE(close(both_ways([](auto& in) { return in[0] / 131'072; }, {x}),
                    gf::tensor({0x1p-7, 0.0}, {gf::float16})));
  EXPECT_TRUE(has_values(0x1p-30 * x, {0x1p-20, 0}));
  EXPECT_TRUE(has_values(x * 70'000, {inf, 0}));
}

TEST(IntegerDivision, RoundsDownAndNeverTraps) {
  const auto quotient = [](auto& in) { return gf::floor_divide(in[0], in[1]); };
  const auto rest = [](auto& in) { return in[0] % in[1]; };
  for (const gf::DType dtype : {gf::int8, gf::int32, gf::int64}) {
    const Tensors operands = {gf::tensor({-9, 9, -9, -8}, {dtype}),
                              gf::tensor({4, -4, -4, 4}, {dtype})};
    EXPECT_TRUE(has_values(both_ways(quotient, operands), {-3, -3, 2, -2}));
    EXPECT_TRUE(has_values(both_ways(rest, operands), {3, -3, -1, 0}));
  }
  EXPECT_TRUE(has_values(both_ways(rest, {gf::tensor(INT64_MIN), gf::tensor(-1)}), {0}));
  EXPECT_TRUE(
      close(both_ways(rest, {gf::arange(20, 39), gf::full(19, 7)}), gf::arange(-1, 18) % 7));
  const Tensors by_zero = {gf::tensor(1), gf::tensor(0)};
  EXPECT_RAISES(gf::Error, quotient(by_zero), "floor_divide: an integer divisor must not be zero");
  EXPECT_RAISES(gf::Error,
                gf::compile(Program([&](auto& in) { return Tensors{quotient(in)}; }))(by_zero),
                "floor_divide: an integer divisor must not be zero");
}

TEST(Elementwise, AnUnsignedNumberThatWouldWrapIsRefused) {
  EXPECT_EQ((gf::ones(1) * (uint64_t{1} << 62)).item<double>(), 0x1p62);
  EXPECT_EQ((gf::ones(1) * (uint64_t{1} << 63)).item<double>(), 0x1p63);
  EXPECT_RAISES(gf::DTypeError, gf::tensor(1) * (uint64_t{1} << 63), "needs uint64 or a float");
}

TEST(Elementwise, BitsOfEveryWidthAreShiftedAndMasked) {
  const Tensor x = gf::tensor<uint64_t>({UINT64_MAX, 6});
  EXPECT_EQ(((x >> 60 ^ 1) << 1).to_vector<uint64_t>(), std::vector<uint64_t>({28, 2}));
  EXPECT_EQ((~gf::tensor<uint16_t>({1}) & 0xff0f).item<uint16_t>(), 0xff0e);
  EXPECT_EQ((gf::tensor<int16_t>({-8}) >> 1 | 1).item<int16_t>(), -3);
  EXPECT_EQ((gf::tensor<uint32_t>({UINT32_MAX}) + 2).item<uint32_t>(), 1U);
}

}  // namespace
