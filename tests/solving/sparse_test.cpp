#include <gradfuse/eigen.h>

#include <thread>

#include "support/support.h"

namespace {

namespace sparse = gf::sparse;

Tensor springs(const Tensor& x, const Tensor& ends, double stiffness) {
  return stiffness * gf::sin(x[ends[0]] - x[ends[1]]);
}

TEST(Sparse, AJacobianIsTheDenseOneAndMapsToEigen) {
  const Tensor ends = gf::tensor({{0, 1, 4}, {1, 2, 0}});
  const auto jacobian = sparse::jacobian(springs, gf::zeros(5, {gf::float64}), ends, 0.0);
  EXPECT_TRUE(has_values(jacobian.pattern().columns, {0, 1, 1, 2, 0, 4}));
  const Tensor x = sample(5, gf::float64);
  for (const double stiffness : {1.0, 2.0, 3.0}) {
    const sparse::Matrix matrix = jacobian(x, ends, stiffness);
    const Tensor dense = gf::jacfwd(springs)(x, ends, stiffness);
    EXPECT_TRUE(close(matrix.to_dense(), dense, 1e-15));
    EXPECT_TRUE(close(matmul(matrix, x), gf::matmul(dense, x), 1e-14));
    EXPECT_TRUE(close(gf::from_eigen(gf::as_eigen(matrix).toDense()), dense, 1e-15));
  }
}

TEST(Sparse, PreparedCodeGivesTheValuesAndRefusesOtherIndices) {
  const Tensor x = sample(5, gf::float64);
  const auto jacobian = sparse::jacobian(springs, x, gf::tensor<int64_t>({{0, 1}, {1, 2}}), 2.0);
  const Tensor ends = gf::tensor<int64_t>({{3, 1}, {4, 0}});
  gf::Prepared prepared = jacobian.prepare(x, ends, 2.0);
  EXPECT_TRUE(has_values(jacobian.pattern().columns, {3, 4, 0, 1}));
  std::vector<double> values(4);
  std::vector<int64_t> indices = ends.to_vector<int64_t>();
  ASSERT_EQ(prepared.run({x.to_vector<double>(), indices}, {values}), gf::Status::Ok);
  EXPECT_TRUE(has_values(jacobian(x, ends, 2.0).values, values, 1e-15));
  indices[0] = 2;
  EXPECT_EQ(prepared.run({x.to_vector<double>(), indices}, {values}), gf::Status::BadIndex);
}

TEST(Sparse, AHessianFollowsItsClosureAndEntersItOnceACall) {
  int entries = 0;
  Tensor weights = floats({1, 2, 3});
  const auto energy = [&](const Tensor& x) {
    ++entries;
    return gf::sum(weights * x * gf::roll(x, 1));
  };
  const auto hessian = sparse::hessian<sparse::Triangle::Lower>(energy, gf::ones(3));
  EXPECT_TRUE(has_values(hessian(gf::ones(3)).values, {2, 1, 3}));
  weights = floats({4, 5, 6});
  EXPECT_TRUE(has_values(gf::compile(hessian, {.fullgraph = true})(gf::ones(3)).values, {5, 4, 6}));
  EXPECT_EQ(entries, 3);
}

TEST(Sparse, ThreadsShareItsPatterns) {
  const auto pick = [](const Tensor& x, const Tensor& index) { return x[index]; };
  const auto jacobian = sparse::jacobian(pick, gf::ones(4), gf::tensor({0}));
  std::vector<std::jthread> threads;
  for (int k = 0; k < 3; ++k) {
    threads.emplace_back([&, k] {
      for (int i = 0; i < 5; ++i)
        EXPECT_EQ(jacobian(gf::ones(4), gf::tensor({k})).columns.item<int>(), k);
    });
  }
}

}  // namespace
