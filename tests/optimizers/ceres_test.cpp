#include <gradfuse/ceres.h>

#include "support/support.h"

namespace {

/// Has a branch on its data, one on a parameter, and a way to fail.
struct Mixed {
  const double* target;
  int* runs_with_jets;

  template <class T>
  bool operator()(const T* a, const T* b, T* residuals) const {
    if constexpr (std::is_same_v<T, ceres::Jet<double, 3>>) ++*runs_with_jets;
    if (b[0] < -100.0) return false;
    const T size = a[0] > 0.0 ? ceres::sqrt(a[0]) : ceres::pow(a[0], 2.0);
    residuals[0] = size * b[0] - *target;
    residuals[1] = *target > 2 ? a[1] * *target : T(*target);
    return true;
  }
};

struct CeresBlocks : testing::Test {
  static constexpr size_t count = 40;

  CeresBlocks() {
    for (size_t i = 0; i < count; ++i) {
      targets[i] = static_cast<double>(i) / 8;
      as[i] = {targets[i] - 1.0625, 0.5};
      ids.push_back(
          batches.add<2, 2, 1>(batched, new Mixed{&targets[i], &jets}, nullptr, as[i].data(), &b));
      plain.AddResidualBlock(
          new ceres::AutoDiffCostFunction<Mixed, 2, 2, 1>(new Mixed{&targets[i], &others}), nullptr,
          as[i].data(), &b);
    }
  }

  static std::vector<double> jacobian_of(ceres::Problem& problem) {
    ceres::CRSMatrix jacobian;
    EXPECT_TRUE(problem.Evaluate({}, nullptr, nullptr, nullptr, &jacobian));
    return jacobian.values;
  }
  void expect_equal_jacobians() {
    EXPECT_THAT(jacobian_of(batched),
                testing::Pointwise(testing::DoubleNear(1e-13), jacobian_of(plain)));
  }

  std::array<double, count> targets{};
  std::array<std::array<double, 2>, count> as{};
  double b = 1.5;
  int jets = 0, others = 0;
  gf::CeresBatches batches;
  ceres::Problem batched{batches.problem_options()}, plain;
  std::vector<ceres::ResidualBlockId> ids;
};

TEST_F(CeresBlocks, HaveCeressOwnJacobiansAtEveryPoint) {
  expect_equal_jacobians();
  for (auto& a : as) a[0] = -a[0];
  for (ceres::Problem* problem : {&batched, &plain})
    problem->SetParameterBlockConstant(as[3].data());
  expect_equal_jacobians();
  EXPECT_EQ(jets, 0);
}

TEST_F(CeresBlocks, FollowDataThatHasChanged) {
  expect_equal_jacobians();
  targets[30] = 7;
  expect_equal_jacobians();
  EXPECT_EQ(jets, 1);
}

TEST_F(CeresBlocks, AreRightAwayFromThePointOfTheBatch) {
  expect_equal_jacobians();
  const std::array a = {4.0, 0.5};
  const std::array<const double*, 2> parameters = {a.data(), &b};
  std::array<double, 2> residuals{}, in_b{};
  std::array<double*, 2> jacobians = {nullptr, in_b.data()};
  ASSERT_TRUE(batched.GetCostFunctionForResidualBlock(ids[0])->Evaluate(
      parameters.data(), residuals.data(), jacobians.data()));
  EXPECT_EQ(in_b[0], 2);
}

TEST_F(CeresBlocks, FailWhereTheirFunctorDoes) {
  b = -200;
  ceres::CRSMatrix jacobian;
  EXPECT_FALSE(batched.Evaluate({}, nullptr, nullptr, nullptr, &jacobian));
}

TEST_F(CeresBlocks, CanBeAddedAndRemovedBetweenEvaluations) {
  expect_equal_jacobians();
  auto a = std::make_unique<std::array<double, 2>>(std::array{9.0, 1.0});
  batches.add<2, 2, 1>(batched, new Mixed{&targets[20], &jets}, nullptr, a->data(), &b);
  EXPECT_THAT(jacobian_of(batched), testing::Contains(3));
  batched.RemoveParameterBlock(a->data());
  a.reset();
  expect_equal_jacobians();
  EXPECT_EQ(jets, 0);
}

/// The derivative at `x` of a functor with one number and one residual, after `meanwhile` has run.
template <class Functor>
double slope_of(const Functor& functor, double x, const std::function<void()>& meanwhile = [] {}) {
  gf::CeresBatches batches;
  ceres::Problem problem(batches.problem_options());
  batches.add<1, 1>(problem, new Functor(functor), nullptr, &x);
  meanwhile();
  return CeresBlocks::jacobian_of(problem).at(0);
}

TEST(CeresFunctors, MayBeWeightedAgainWhereTheirResidualIsZero) {
  double weight = 1;
  const auto prior = [&](const auto* x, auto* residual) {
    *residual = weight * (*x - 2.0);
    return ceres::isfinite(*residual) ? true : weight < 0;
  };
  EXPECT_EQ(slope_of(prior, 2, [&] { weight = 100; }), 100);
}

TEST(CeresFunctors, MayLoopOnAValueOrThrow) {
  const auto wrapped = [](const auto* x, auto* residual) {
    for (*residual = 3.0 * *x; *residual > 1.0;) *residual -= 2.0;
    return true;
  };
  EXPECT_EQ(slope_of(wrapped, 5), 3);
  const auto guarded = [](const auto* x, auto* residual) {
    if (*x < 0.0) throw std::domain_error("negative");
    *residual = ceres::sqrt(*x);
    return true;
  };
  EXPECT_EQ(slope_of(guarded, 4), 0.25);
  EXPECT_THROW(slope_of(guarded, -4), std::domain_error);
}

}  // namespace
