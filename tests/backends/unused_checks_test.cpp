#include "support/support.h"

// Work that can raise does so even if nothing uses its result.
namespace {

Tensor fetch_and_drop(const Tensor& x, const Tensor& index) {
  gf::index_select(gf::exp(x), 0, index);
  return x + 1;
}

TEST(NativeUnusedChecks, RaiseInACompiledCall) {
  for (const char* backend : {"native", "reference"}) {
    const auto f = gf::compile(fetch_and_drop, {.backend = backend});
    EXPECT_TRUE(has_values(f(floats({1, 2}), gf::tensor({1, 0})), {2, 3}));
    EXPECT_RAISES(gf::IndexError, f(floats({1, 2}), gf::tensor({1, 2})), "index_select");
  }
}

TEST(NativeUnusedChecks, KeepALargeVariableUnchanged) {
  const Variable weight(gf::zeros(1 << 15));
  const auto step = gf::compile([&](const Tensor& matrix) {
    weight += 1;
    gf::linalg::solve(matrix, matrix);
  });
  step(gf::eye(2));
  EXPECT_THROW(step(gf::zeros({2, 2})), gf::LinAlgError);
  EXPECT_TRUE(close(weight, gf::ones(1 << 15)));
}

TEST(NativeUnusedChecks, RaiseInLoopsOverStripsAndRows) {
  const Tensor weight = sample({64, 64});
  const auto layers = gf::compile([&](const Tensor& x) {
    const Tensor hidden = gf::matmul(x, weight);
    gf::floor_divide(1, gf::isfinite(hidden).to(gf::int64));
    return gf::sum(gf::matmul(gf::tanh(hidden), weight));
  });
  const Tensor large = sample({1 << 14, 64});
  layers(large);
  EXPECT_RAISES(gf::Error, layers(gf::index_put(large, {-1, 3}, inf)), "divisor");

  const auto steps = gf::compile([&](const Tensor& x, const Tensor& divisors) {
    const auto step = [&](const Tensor& c, const Tensor& divisor) {
      gf::floor_divide(1, divisor);
      return std::pair(gf::tanh(gf::matmul(c, weight)), std::tuple());
    };
    return gf::scan(step, x, divisors).first;
  });
  steps(sample({256, 64}), gf::arange(64) + 1);
  EXPECT_RAISES(gf::Error, steps(sample({256, 64}), gf::arange(64) - 9), "divisor");
}

TEST(UnusedChecks, RaiseInPreparedCallsAndSavedPrograms) {
  const Tensor index = gf::tensor({int64_t{1}});
  gf::Prepared prepared = gf::compile(fetch_and_drop).prepare(gf::ones(2), index);
  std::array<float, 2> x = {1, 2}, y = {};
  std::array<int64_t, 1> good = {1}, bad = {2};
  EXPECT_EQ(prepared.run({x, good}, {y}), gf::Status::Ok);
  EXPECT_EQ(prepared.run({x, bad}, {y}), gf::Status::BadIndex);

  const TemporaryFolder folder;
  gf::export_program(&fetch_and_drop, std::tuple(gf::ones(2), index)).save(folder.path() / "f");
  const gf::ExportedProgram program = gf::load_program(folder.path() / "f");
  EXPECT_TRUE(has_values(program(gf::ones(2), index), {2, 2}));
  EXPECT_THROW(program(gf::ones(2), index + 1), gf::IndexError);
}

}  // namespace
