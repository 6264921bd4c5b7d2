#include <complex>
#include <numbers>
#include <thread>

#include "support/support.h"

namespace {

using namespace std::complex_literals;
using Complex = std::complex<double>;

TEST(ComplexNumbers, GoInAndOutAsTheStandardType) {
  const Tensor z = gf::tensor({1.0 + 2i, -3i});
  EXPECT_EQ(z.dtype(), gf::complex128);
  EXPECT_EQ((z * 1i + 1).to_vector<Complex>(), (std::vector{-1.0 + 1i, 4.0 + 0i}));
  EXPECT_EQ(z.data<Complex>()[1], -3i);
  EXPECT_EQ(gf::sum(z).item<Complex>(), 1.0 - 1i);
  EXPECT_THROW(z.to_vector<double>(), gf::DTypeError);
}

TEST(ComplexNumbers, ACompiledFunctionFollowsOneThatItClosesOver) {
  Complex factor = 1i;
  const auto turn = gf::compile([&](const Tensor& x) { return x * factor; });
  for (const Complex next : {1i, 2.0 - 1i, 3i, 0.5 + 0i}) {
    factor = next;
    EXPECT_EQ(turn(gf::tensor(2.0)).item<Complex>(), 2.0 * next);
  }
}

TEST(NativeFft, APreparedCallTakesComplexBuffers) {
  const auto transform = gf::compile([](const Tensor& z) { return gf::fft::fft(z); });
  gf::Prepared prepared = transform.prepare(gf::zeros(12, {gf::complex128}));
  std::array<Complex, 12> impulse = {0, 1}, spectrum = {};
  ASSERT_EQ(prepared.run({impulse}, {spectrum}), gf::Status::Ok);
  for (int k = 0; const Complex value : spectrum)
    EXPECT_LT(std::abs(value - std::polar(1.0, -std::numbers::pi * k++ / 6)), 1e-15);
}

TEST(NativeFft, MatchesTheReferenceForEachKindOfLength) {
  const auto there_and_back = [](const Tensors& x) {
    const Tensor spectrum = gf::fft::fft(gf::complex(x[0], x[1]));
    return Tensors{gf::view_as_real(spectrum), gf::fft::irfft(spectrum),
                   gf::view_as_real(gf::fft::rfft(x[0], {.dim = 0}))};
  };
  for (const gf::Shape& shape : {gf::Shape{16, 64}, {3, 30}, {9, 37}})
    EXPECT_TRUE(matches_reference(there_and_back, {sample(shape), sample(shape)}, 1e-4));
}

TEST(NativeDecompositions, SmallOnesArePreparedAndLargeOnesAreNamed) {
  const auto values = gf::compile([](const Tensor& a) { return gf::linalg::eigh(a).eigenvalues; });
  gf::Prepared prepared = values.prepare(gf::zeros({2, 2}, {gf::float64}));
  std::array<double, 4> matrix = {2, 1, 1, 2};
  std::array<double, 2> found = {};
  ASSERT_EQ(prepared.run({matrix}, {found}), gf::Status::Ok);
  EXPECT_THAT(found, testing::Pointwise(testing::DoubleNear(1e-15), {1, 3}));
  EXPECT_THAT(
      [&] { values.prepare(gf::eye(9)); },
      testing::ThrowsMessage<gf::compiler::GraphCaptureError>(testing::HasSubstr("LAPACK's eigh")));
}

TEST(Decompositions, ACompiledFunctionTakesEachSizeInTurn) {
  const auto rebuild = [](const Tensor& a) {
    const auto [u, s, vh] = gf::linalg::svd(a, {.full_matrices = false});
    return gf::matmul(u * s, vh);
  };
  const auto compiled = gf::compile(rebuild);
  const auto mapped = gf::compile(gf::vmap(rebuild));
  for (const int64_t n : {10, 12, 15, 3, 10}) {
    const Tensor a = sample({n, n + 2, n}, gf::float64);
    EXPECT_TRUE(close(compiled(a[0]), a[0], 1e-12));
    EXPECT_TRUE(close(mapped(a), a, 1e-12));
  }
}

TEST(Decompositions, ThreadsCallLapackAtOnce) {
  const Tensor a = sample({200, 200}, gf::float64), alone = gf::linalg::qr(a).Q;
  std::vector<std::jthread> threads(3);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      for (int i = 0; i < 5; ++i) EXPECT_TRUE(close(gf::linalg::qr(a).Q, alone));
    });
  }
}

TEST(DefaultDType, HoldsInItsScopeAndInCompiledFunctions) {
  const auto tenth = gf::compile([] { return 0.1 * gf::eye(1); });
  EXPECT_EQ(tenth().dtype(), gf::float32);
  {
    const gf::DefaultDTypeScope doubles(gf::float64);
    EXPECT_EQ(tenth().item<double>(), 0.1);
  }
  EXPECT_EQ(tenth().dtype(), gf::float32);
}

}  // namespace
