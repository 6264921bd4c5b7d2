#include <limits>

#include "support/support.h"

namespace {

/// Nothing, one, and each side of the widths of NEON, AVX2 and AVX-512.
constexpr std::array awkward_sizes = {0, 1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33, 4099};

Tensors exact_operations(const Tensors& in) {
  const Tensor& a = in[0];
  const Tensor& b = in[1];
  Tensors results = {a + b,
                     a * b,
                     gf::maximum(a, b),
                     gf::minimum(a, b),
                     a == b,
                     a != b,
                     a < b,
                     a >= b,
                     a / b,
                     gf::logical_and(a, b),
                     gf::logical_or(a, gf::logical_not(b)),
                     gf::where(a > b, a, b)};
  if (a.dtype() != gf::bool_) {
    results.insert(results.end(), {a - b, -a, gf::abs(a), gf::relu(a), gf::sign(a), gf::sqrt(a),
                                   gf::floor(a), gf::ceil(a), gf::round(a)});
    const bool real = gf::is_floating_point(a.dtype());
    results.push_back(a % (real ? b : gf::where(b == 0, 1, b)));
    if (!real)
      results.insert(results.end(), {gf::floor_divide(a, gf::where(b == 0, 1, b)), gf::pow(a, b)});
  }
  return results;
}

Tensors casts(const Tensors& in) {
  Tensors results;
  for (const gf::DType dtype : all_dtypes) results.push_back(in[0].to(dtype));
  return results;
}

std::vector<double> special_values() {
  return {0.0,    -0.0,   1,    -1,      0.5,      -0.5,  inf,   -inf,  not_a_number,
          127,    128,    -129, 255.9,   256,      65504, 65519, 65520, 0x1p-14,
          6e-8,   2.9e-8, 3e-8, 1e-40,   -1e-320,  2049,  2051,  257,   259,
          0x1p31, -3e9,   1e19, -0x1p63, 3.402e38, -1e300};
}

class NativeElementwise : public testing::TestWithParam<gf::DType> {};

TEST_P(NativeElementwise, MatchesTheReferenceBitForBitAroundEachVectorWidth) {
  for (const int size : awkward_sizes) {
    const Tensors inputs = {sample(size, GetParam(), -100, 100),
                            sample(size, GetParam(), -100, 100)};
    EXPECT_TRUE(matches_reference(exact_operations, inputs));
  }
}

TEST_P(NativeElementwise, ConvertsToEveryDtype) {
  EXPECT_TRUE(matches_reference(casts, {sample(37, GetParam(), -127, 127)}));
  if (!gf::is_floating_point(GetParam())) return;
  EXPECT_TRUE(matches_reference(casts, {gf::tensor(special_values(), {GetParam()})}));
}

TEST_P(NativeElementwise, ReadsStridedAndBroadcastInputs) {
  const Program program = [](const Tensors& in) { return Tensors{in[0] * in[1] + in[2]}; };
  for (const Tensor& x : other_layouts(sample({3, 5, 19}, GetParam()))) {
    const Tensor row = other_layouts(sample(19, GetParam()))[0];
    EXPECT_TRUE(matches_reference(program, {x, row, sample({3, 1, 1}, GetParam())}));
  }
}

INSTANTIATE_TEST_SUITE_P(Native, NativeElementwise, testing::ValuesIn(all_dtypes),
                         testing::PrintToStringParamName());

TEST(NativeSpecialValues, EveryPairMatchesTheReference) {
  for (const gf::DType dtype : float_dtypes) {
    const Tensor values = gf::tensor(special_values(), {dtype});
    EXPECT_TRUE(matches_reference(exact_operations, {gf::unsqueeze(values, 1), values}));
  }
}

TEST(NativeSpecialValues, IntegersWrap) {
  constexpr int64_t highest = std::numeric_limits<int64_t>::max();
  const Tensor values = gf::tensor<int64_t>({highest, -highest - 1, -1, 0, 1LL << 31, 200, -128});
  EXPECT_TRUE(matches_reference(casts, {values}));
  for (const gf::DType dtype : {gf::uint8, gf::int8, gf::int32, gf::int64}) {
    const Tensor x = values.to(dtype);
    EXPECT_TRUE(matches_reference(exact_operations, {gf::unsqueeze(x, 1), x}));
  }
}

TEST(NativeSpecialValues, EveryFloat16ConvertsBothWays) {
  std::vector<gf::Float16> halves(1 << 16);
  for (size_t i = 0; i < halves.size(); ++i) halves[i].bits = static_cast<uint16_t>(i);
  const Program program = [](const Tensors& in) {
    const Tensor wide = in[0].to(gf::float32);
    return Tensors{wide, wide.to(gf::float16), (wide * (1 + 0x1p-11)).to(gf::float16)};
  };
  EXPECT_TRUE(matches_reference(program, {gf::tensor(halves)}));
}

TEST(NativeSpecialValues, MathFunctionsMatchTheReference) {
  const Program program = [](const Tensors& in) {
    Tensors results = {gf::pow(in[0], in[1]), gf::atan2(in[0], in[1]),
                       gf::floor_divide(in[0], in[1]), gf::hypot(in[0], in[1])};
    for (const auto function :
         {gf::exp, gf::expm1, gf::log, gf::log1p, gf::sin, gf::cos, gf::tan, gf::asin, gf::acos,
          gf::atan, gf::sinh, gf::cosh, gf::tanh, gf::erf, gf::log2}) {
      results.push_back(function(in[1]));
    }
    // The reciprocal shows the sign of a zero.
    for (size_t i = results.size(); i-- > 0;) results.push_back(gf::sign(1 / results[i]));
    return results;
  };
  for (const gf::DType dtype : float_dtypes) {
    const Tensor values = gf::tensor(special_values(), {dtype});
    EXPECT_TRUE(matches_reference(program, {gf::unsqueeze(values, 1), values}, tolerance_of(dtype)))
        << dtype;
  }
}

TEST(NativeMath, GivesTheSameBitsInAnyLaneEagerOrCompiled) {
  const auto program = [](const Tensors& in) {
    return gf::tanh(gf::log(gf::exp(in[0]) + 1)) * 3 + 1;
  };
  const Tensor x = sample(19);
  const Tensor all = both_ways(program, {x});
  for (int i = 0; i < 19; ++i) EXPECT_TRUE(close(program({x[i]}), all[i]));
}

}  // namespace
