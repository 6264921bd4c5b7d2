#include <IpSolveStatistics.hpp>
#include <gradfuse/ipopt.h>

#include "support/support.h"

namespace {

Ipopt::SmartPtr<Ipopt::IpoptApplication> quiet_ipopt() {
  Ipopt::SmartPtr<Ipopt::IpoptApplication> ipopt = IpoptApplicationFactory();
  ipopt->Options()->SetIntegerValue("print_level", 0);
  ipopt->Options()->SetStringValue("sb", "yes");
  ipopt->Initialize();
  return ipopt;
}

TEST(IpoptProblem, SolvesHockAndSchittkowskisProblem71) {
  const Tensor x0 = gf::tensor({1.0, 5.0, 5.0, 1.0});
  const gf::IpoptProblem problem(
      [](const Tensor& x) { return x[0] * x[3] * (x[0] + x[1] + x[2]) + x[2]; },
      [](const Tensor& x) { return gf::stack({gf::prod(x), gf::sum(x * x)}); }, x0);
  const auto ipopt = quiet_ipopt();
  const gf::IpoptSolution found =
      problem.solve(*ipopt, x0, {1, 5, gf::tensor({25.0, 40.0}), gf::tensor({inf, 40.0})});
  EXPECT_EQ(found.status, Ipopt::Solve_Succeeded);
  EXPECT_TRUE(has_values(found.x, {1, 4.74299963, 3.82114998, 1.37940829}, 1e-6));
  EXPECT_TRUE(has_values(found.multipliers, {-0.55229366, 0.16146857}, 1e-6));
  EXPECT_NEAR(found.objective, 17.0140173, 1e-6);
  EXPECT_LE(ipopt->Statistics()->IterationCount(), 10);
}

TEST(IpoptProblem, FollowsWhatItsFunctionsCloseOverAndPassesOnTheirErrors) {
  double total = 2;
  int calls_left = INT_MAX;
  const auto objective = [&](const Tensor& x) {
    if (--calls_left < 0) throw std::runtime_error("the sensor is gone");
    return gf::sum(x * x);
  };
  const Tensor x0 = gf::zeros(2);
  const gf::IpoptProblem problem(
      objective, [&](const Tensor& x) { return gf::sum(x) - total; }, x0);
  const auto ipopt = quiet_ipopt();
  for (const double now : {2.0, 0.0, 6.0}) {
    total = now;
    EXPECT_TRUE(has_values(problem.solve(*ipopt, x0).x, {now / 2, now / 2}, 1e-8));
  }
  EXPECT_EQ(problem.solve(*ipopt, x0, {.upper = 1}).status, Ipopt::Infeasible_Problem_Detected);
  EXPECT_RAISES(gf::ShapeError, problem.solve(*ipopt, x0, {.upper = gf::ones({3, 2})}),
                "needs the shape [2]");
  calls_left = 3;
  EXPECT_RAISES(std::runtime_error, problem.solve(*ipopt, x0), "the sensor is gone");
}

TEST(IpoptProblem, NeedsNoConstraintsAndStepsBackFromWhereASolverFails) {
  const auto objective = [](const Tensor& a) {
    const Tensor root =
        gf::solvers::root([&](const Tensor& r) { return r * r - a; }, gf::tensor(1.0));
    return gf::sum(a - gf::log(root));
  };
  const Tensor x0 = gf::tensor(8.0);
  const gf::IpoptSolution found = gf::IpoptProblem(objective, x0).solve(*quiet_ipopt(), x0);
  EXPECT_EQ(found.status, Ipopt::Solve_Succeeded);
  EXPECT_TRUE(has_values(found.x, {0.5}, 1e-7));
}

}  // namespace
