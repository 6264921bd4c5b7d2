#include "../../src/platform/float_state.h"

#include <bit>
#include <cfenv>

#include "support/support.h"

namespace {

/// Gives the thread its floating-point state back after each test.
class NativeFloatState : public testing::Test {
 protected:
  NativeFloatState() { std::fegetenv(&before_); }
  ~NativeFloatState() override {
    std::fesetenv(&before_);
    gf::set_num_threads(threads_);
  }

  static void flush_to_zero() {
    gf::detail::set_float_state(gf::detail::float_state() | gf::detail::flush_to_zero);
  }

 private:
  std::fenv_t before_{};
  int threads_ = gf::get_num_threads();
};

TEST_F(NativeFloatState, WorkersFollowTheCallersFlushToZero) {
  gf::set_num_threads(3);
  const Tensor x = gf::full(1 << 21, 1e-30F) + gf::arange(1 << 21) * 0;
  const auto subnormals = [&] {
    const std::vector<float> tiny = (x * 1e-10).to_vector<float>();
    return std::ranges::count_if(tiny, [](float y) { return std::bit_cast<int32_t>(y) != 0; });
  };
  EXPECT_EQ(subnormals(), 1 << 21);
  flush_to_zero();
  for (int turn = 0; turn < 3; ++turn) EXPECT_EQ(subnormals(), 0);
}

TEST_F(NativeFloatState, RoundingAndConversionsIgnoreTheRoundingMode) {
  const Tensor x = gf::linspace(-4, 4, 321);
  const auto results = [](const Tensor& y) {
    return gf::stack({gf::round(y), gf::floor(y), gf::exp(y), y.to(gf::float16).to(gf::float32),
                      (y * 1e-6).to(gf::float16).to(gf::float32)});
  };
  const Tensor wanted = results(x);
  const auto on_host = [] { return gf::tensor(1.0003, {gf::float16}).item<double>(); };
  for (const int mode : {FE_UPWARD, FE_DOWNWARD, FE_TOWARDZERO}) {
    std::fesetround(mode);
    const Tensor found = gf::compile(results)(x);
    EXPECT_EQ(on_host(), 1);
    EXPECT_EQ(std::fegetround(), mode);
    std::fesetround(FE_TONEAREST);
    EXPECT_TRUE(close(found, wanted));
  }
}

TEST_F(NativeFloatState, Subnormal16BitFloatsSurviveFlushToZero) {
  flush_to_zero();
  const Tensor half = gf::full(40, 0x1p-20, {gf::float16});
  EXPECT_EQ(half.to(gf::float32)[39].item<double>(), 0x1p-20);
  EXPECT_EQ(gf::full(40, 0x1p-20).to(gf::float16)[39].item<double>(), 0x1p-20);
  EXPECT_EQ(gf::tensor(0x1p-130, {gf::bfloat16}).item<double>(), 0x1p-130);
}

TEST_F(NativeFloatState, IdleLanesAndUntakenChoicesDoNotTrap) {
  const Tensor x = gf::tensor({1.F, 2.F, 3.F});
  const auto function = [](const Tensor& y) { return gf::log(y / y) + gf::erf(y * 1e20) / y; };
  const Tensor wanted = function(x);
  feenableexcept(FE_INVALID | FE_DIVBYZERO | FE_OVERFLOW);
  const int traps = fegetexcept();
  const Tensors found = {function(x), gf::compile(function)(x)};
  EXPECT_EQ(fegetexcept(), traps);
  fedisableexcept(FE_ALL_EXCEPT);
  for (const Tensor& each : found) EXPECT_TRUE(close(each, wanted));
}

}  // namespace
