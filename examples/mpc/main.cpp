// Parks a car by model predictive control. In each period, Ipopt plans three seconds ahead with
// gradfuse's sparse derivatives, and the car follows the first step of that plan.

#include <CLI/CLI.hpp>
#include <gradfuse/ipopt.h>

#include "common/plot.h"

namespace gf = gradfuse;
using gf::Tensor;

namespace {

constexpr int horizon = 30, periods = 80;
constexpr double period = 0.1;

/// A point is x, y, the heading and the speed, and then the controls: acceleration and steering.
Tensor next_state(const Tensor& point) {
  const Tensor speed = point[3];
  const Tensor change = gf::stack({speed * gf::cos(point[2]), speed * gf::sin(point[2]),
                                   speed * gf::tan(point[5]) / 2.5, point[4]});
  return gf::narrow(point, 0, 0, 4) + period * change;
}

Tensor cost(const Tensor& plan) {
  const Tensor squares = gf::square(plan) * gf::tensor({1.0, 8.0, 8.0, 0.5, 0.5, 1.0});
  return gf::sum(squares) + 10 * gf::sum(squares[-1]);
}

}  // namespace

int main(int argc, char** argv) try {
  std::filesystem::path picture = "mpc.svg";
  CLI::App app("Parks a car by model predictive control, with Ipopt.");
  app.add_option("--plot", picture, "Where the picture goes")->capture_default_str();
  CLI11_PARSE(app, argc, argv);

  Tensor state = gf::tensor({-10.0, 3.0, 0.0, 0.0});
  // Each state follows from the one before it, and the first is where the car is now.
  const auto defects = [&](const Tensor& plan) {
    const Tensor reached = gf::vmap(next_state)(gf::narrow(plan, 0, 0, horizon - 1));
    return gf::concat({gf::unsqueeze(state, 0), reached}) - gf::narrow(plan, 1, 0, 4);
  };
  Tensor plan = gf::zeros({horizon, 6}, {gf::float64});
  const gf::IpoptProblem problem(cost, defects, plan);
  const Tensor limits = gf::tensor({HUGE_VAL, HUGE_VAL, HUGE_VAL, 3.0, 2.0, 0.6});

  const Ipopt::SmartPtr<Ipopt::IpoptApplication> ipopt = IpoptApplicationFactory();
  ipopt->Options()->SetIntegerValue("print_level", 0);
  ipopt->Options()->SetStringValue("sb", "yes");
  if (ipopt->Initialize() != Ipopt::Solve_Succeeded) throw gf::Error("Ipopt does not start");

  std::vector<Tensor> driven;
  for (int i = 0; i < periods; ++i) {
    const auto solution = problem.solve(*ipopt, plan, {.lower = -limits, .upper = limits});
    if (solution.status != Ipopt::Solve_Succeeded) throw gf::Error("Ipopt has found no plan");
    plan = solution.x;
    driven.push_back(plan[0]);
    state = next_state(plan[0]);
  }
  std::cout << "the car ends " << gf::linalg::vector_norm(gf::narrow(state, 0, 0, 2)).item<float>()
            << " m from its place\n";

  const Tensor columns = gf::stack(driven, 1);
  Plot plot("Parking a car by MPC", "seconds", gf::arange(periods) * period);
  plot.add("x (m)", columns[0]);
  plot.add("y (m)", columns[1]);
  plot.add("speed (m/s)", columns[3]);
  plot.add("steering (0.1 rad)", columns[5] * 10);
  plot.save(picture);
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << "\n";
  return 1;
}
