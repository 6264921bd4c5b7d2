#include "support/support.h"

namespace {

namespace solvers = gf::solvers;

struct Pendulum {
  Tensor angle, speed;
  GRADFUSE_FIELDS(angle, speed)
};

TEST(Solvers, AnOdeOfAStructHasSecondDerivativesByEitherMethod) {
  for (const bool stiff : {false, true}) {
    const auto swing = [&](const Tensor& gravity) {
      const auto field = [&](const Tensor&, const Pendulum& y) {
        return Pendulum{y.speed, -gravity * gf::sin(y.angle)};
      };
      return solvers::odeint(field, Pendulum{gf::tensor(1.0), gf::tensor(0.0)},
                             gf::tensor({0.0, 0.5, 1.0}), {.rtol = 1e-11, .stiff = stiff});
    };
    const Pendulum path = swing(gf::tensor(9.0));
    const Tensor energy = gf::square(path.speed) / 2 - 9 * gf::cos(path.angle);
    EXPECT_TRUE(close(energy, gf::full_like(energy, -9 * std::cos(1)), 1e-9));
    gf::check_grads(gf::compile(swing), gf::tensor(9.0), 2,
                    {.atol = 1e-4, .rtol = 1e-4, .eps = 1e-4});
  }
}

TEST(Solvers, PreparedCodeHasGradientsAndReportsAFailure) {
  const auto last = [](const Tensor& y0) {
    const auto field = [](const Tensor&, const Tensor& y) { return y * y; };
    return solvers::odeint(field, y0, gf::tensor({0.0, 1.0}), {.max_steps = 200})[-1];
  };
  gf::Prepared slope = gf::compile(gf::grad(last)).prepare(gf::tensor(0.0));
  std::array y0 = {0.5}, found = {0.0};
  ASSERT_EQ(slope.run({y0}, {found}), gf::Status::Ok);
  EXPECT_NEAR(found[0], 4, 1e-6);
  y0 = {2};
  EXPECT_EQ(slope.run({y0}, {found}), gf::Status::NotConverged);
  EXPECT_RAISES(gf::ConvergenceError, last(gf::tensor(2.0)), "odeint: has reached only t = 0.");
}

TEST(Solvers, EachGivesTheSameSolutionAndDerivatives) {
  const Tensor a = gf::tensor({{4.0, 1.0}, {1.0, 3.0}}), b = gf::tensor({1.0, 2.0});
  const std::vector<std::function<Tensor(const Tensor&)>> ways = {
      [&](const Tensor& s) {
        return solvers::root([&](const Tensor& x) { return s * gf::matmul(a, x) - b; }, b);
      },
      [&](const Tensor& s) {
        return solvers::fixed_point(
            [&](const Tensor& x) { return x - (s * gf::matmul(a, x) - b) / 8; }, b);
      },
      [&](const Tensor& s) {
        return solvers::cg(
            [&](const Tensor& x) { return s * gf::matmul(a, x); }, b,
            {.x0 = b, .preconditioner = [&](const Tensor& r) { return r / gf::diagonal(a); }});
      },
      [&](const Tensor& s) {
        return solvers::gmres([&](const Tensor& x) { return s * gf::matmul(a, x); }, b);
      },
      [&](const Tensor& s) {
        return solvers::custom_root(
            [&](const Tensor& x) { return s * gf::matmul(a, x) - b; }, b,
            [&](const auto&, const Tensor&) { return gf::linalg::solve(s * a, b); },
            [](const auto& g, const Tensor& y) { return solvers::gmres(g, y); });
      },
  };
  const Tensor x = gf::linalg::solve(a, b), s = gf::tensor(2.0);
  for (const auto& way : ways) {
    const auto both = gf::compile(gf::value_and_hessian(way), {.fullgraph = true});
    for (int call = 0; call < 2; ++call) {
      const auto [value, first, second] = both(s);
      EXPECT_TRUE(
          close(gf::stack({value, first, second}), gf::stack({x / 2, -x / 4, x / 4}), 1e-7));
    }
    EXPECT_EQ(both.stats().captures, 1);
  }
}

TEST(Solvers, AStatusTakesThePlaceOfAnError) {
  const auto square_root = [](const Tensor& a) {
    return solvers::root([&](const Tensor& x) { return x * x - a; }, gf::tensor(1.0), {},
                         solvers::with_status);
  };
  const auto [x, status] = gf::vmap(square_root)(gf::tensor({4.0, -4.0}));
  EXPECT_TRUE(has_values(status.converged, {1, 0}));
  EXPECT_TRUE(has_values(x[0], {2}, 1e-15));
}

}  // namespace
