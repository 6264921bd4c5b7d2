// Swings a pole up on a cart with iterative LQR. The controller is plain Eigen, and takes the
// Jacobians of the dynamics from a prepared function, which neither allocates nor locks.

#include <CLI/CLI.hpp>
#include <gradfuse/eigen.h>

#include <chrono>
#include <cstdio>
#include <numbers>

#include "common/plot.h"
#include "dynamics.h"

namespace gf = gradfuse;

namespace {

constexpr size_t horizon = 120;

using State = Eigen::Vector4d;
using Point = Eigen::Vector<double, 5>;
using Jacobian = Eigen::Matrix<double, 4, 5, Eigen::RowMajor>;

// The cost is half a weighted sum of squares of the distances from the pole at rest, upright.
Point goal() { return {0, 0, std::numbers::pi, 0, 0}; }
Point running_weights() { return {0.1, 0.01, 0.01, 0.01, 0.01}; }
State final_weights() { return State::Constant(1000); }

struct Trajectory {
  std::array<Point, horizon> points;
  std::array<Jacobian, horizon> jacobians;
  State end = State::Zero();
  double cost = 0;
};

/// How each force should change: by a step, and in proportion to the change of the state.
struct Policy {
  std::array<double, horizon> steps = {};
  std::array<State, horizon> gains;
};

/// Simulates from the hanging pole. `choose` gives the force for a time and a state.
Trajectory roll_out(gf::Prepared& dynamics, const auto& choose) {
  Trajectory run;
  for (size_t t = 0; t < horizon; ++t) {
    Point& point = run.points[t];
    point << run.end, choose(t, run.end);
    const gf::Status status =
        dynamics.run({gf::as_span(point)}, {gf::as_span(run.end), gf::as_span(run.jacobians[t])});
    if (status != gf::Status::Ok) throw gf::Error(std::string(to_string(status)));
    run.cost += running_weights().dot((point - goal()).cwiseAbs2()) / 2;
  }
  run.cost += final_weights().dot((run.end - goal().head<4>()).cwiseAbs2()) / 2;
  return run;
}

/// The Riccati recursion, over the dynamics as they are linearised along `run`.
Policy improve(const Trajectory& run) {
  Policy policy;
  State slope = final_weights().cwiseProduct(run.end - goal().head<4>());
  Eigen::Matrix4d curvature = final_weights().asDiagonal();
  for (size_t t = horizon; t-- > 0;) {
    const Jacobian& jacobian = run.jacobians[t];
    const Point gradient =
        running_weights().cwiseProduct(run.points[t] - goal()) + jacobian.transpose() * slope;
    Eigen::Matrix<double, 5, 5> hessian = jacobian.transpose() * curvature * jacobian;
    hessian.diagonal() += running_weights();
    const State coupling = (hessian.col(4).head<4>() + hessian.row(4).head<4>().transpose()) / 2;
    policy.steps[t] = -gradient[4] / hessian(4, 4);
    policy.gains[t] = -coupling / hessian(4, 4);
    slope = gradient.head<4>() + coupling * policy.steps[t];
    curvature = hessian.topLeftCorner<4, 4>() + coupling * policy.gains[t].transpose();
  }
  return policy;
}

Trajectory optimise(gf::Prepared& dynamics, int most_iterations) {
  Trajectory best = roll_out(dynamics, [](size_t, const State&) { return 0.0; });
  for (int iteration = 0; iteration < most_iterations; ++iteration) {
    const Policy policy = improve(best);
    const double before = best.cost;
    for (int halvings = 0; halvings < 16 && best.cost == before; ++halvings) {
      const Trajectory trial = roll_out(dynamics, [&](size_t t, const State& state) {
        const Point& old = best.points[t];
        return old[4] + std::ldexp(policy.steps[t], -halvings) +
               policy.gains[t].dot(state - old.head<4>());
      });
      if (trial.cost < best.cost) best = trial;
    }
    if (before - best.cost < 1e-6 * before) break;
  }
  return best;
}

void draw(const Trajectory& run, const std::filesystem::path& path) {
  std::vector<gf::Tensor> points;
  for (const Point& point : run.points) points.push_back(gf::from_eigen(point));
  const gf::Tensor columns = gf::stack(points, 1);
  Plot plot("Swinging a pole up with iLQR", "seconds", gf::arange(horizon) * cart_pole::time_step);
  plot.add("pole (rad)", columns[2]);
  plot.add("cart (m)", columns[0]);
  plot.add("force (10 N)", columns[4] / 10);
  plot.add_reference(gf::full_like(columns[2], std::numbers::pi));
  plot.save(path);
  std::cout << "wrote " << path.string() << "\n";
}

}  // namespace

int main(int argc, char** argv) try {
  int iterations = 500;
  std::filesystem::path plot = "ilqr.svg";
  CLI::App app("Swings a pole up on a cart with iterative LQR.");
  app.option_defaults()->always_capture_default();
  app.add_option("--iterations", iterations, "The most backward passes")
      ->check(CLI::PositiveNumber);
  app.add_option("--plot", plot, "Where the picture goes")->type_name("FILE");
  CLI11_PARSE(app, argc, argv);

  gf::Prepared dynamics = cart_pole::prepare_linearization();
  const auto start = std::chrono::steady_clock::now();
  const Trajectory run = optimise(dynamics, iterations);
  const std::chrono::duration<double, std::milli> time = std::chrono::steady_clock::now() - start;
  std::printf("cost %.3f after %.1f ms\n", run.cost, time.count());
  std::printf("the pole ends at %.0f degrees and %.2f rad/s, the cart at %.2f m and %.2f m/s\n",
              run.end[2] * 180 / std::numbers::pi, run.end[3], run.end[0], run.end[1]);
  draw(run, plot);
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << "\n";
  return 1;
}
