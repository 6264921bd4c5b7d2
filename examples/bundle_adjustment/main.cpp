// Adjusts cameras and points with Ceres, twice: with its own derivatives, and with gradfuse's. Both
// take the same functor.

#include <CLI/CLI.hpp>
#include <gradfuse/ceres.h>

#include <chrono>
#include <cstdio>

#include "common/svg.h"
#include "scene.h"

namespace gf = gradfuse;

namespace {

/// The least of a few times for the Jacobians of all the cost functions. As in a step of the
/// solver, the residuals at that point have been asked for before.
double time_jacobians(const ceres::Problem& problem, ceres::EvaluationCallback* callback,
                      const Scene& scene) {
  std::vector<ceres::ResidualBlockId> blocks;
  problem.GetResidualBlocks(&blocks);
  std::vector<const ceres::CostFunction*> costs;
  for (const ceres::ResidualBlockId block : blocks)
    costs.push_back(problem.GetCostFunctionForResidualBlock(block));
  std::array<double, 2 + 18 + 6> out{};
  std::array jacobians = {&out[2], &out[20]};
  double least = HUGE_VAL;
  for (int pass = 0; pass < 20; ++pass) {
    const bool wants_jacobians = pass % 2 == 1;
    const auto start = std::chrono::steady_clock::now();
    if (callback) callback->PrepareForEvaluation(wants_jacobians, !wants_jacobians);
    for (size_t i = 0; i < costs.size(); ++i) {
      const std::array parameters = {scene.cameras[scene.sightings[i].camera].data(),
                                     scene.points[scene.sightings[i].point].data()};
      costs[i]->Evaluate(parameters.data(), out.data(),
                         wants_jacobians ? jacobians.data() : nullptr);
    }
    const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
    if (wants_jacobians) least = std::min(least, time.count());
  }
  return least;
}

/// Gives the result of `time_jacobians`.
double solve(const char* name, ceres::Problem& problem, ceres::EvaluationCallback* callback,
             Scene& scene) {
  const double seconds = time_jacobians(problem, callback, scene);
  problem.SetParameterBlockConstant(scene.cameras[0].data());
  problem.SetParameterBlockConstant(scene.cameras[1].data());
  ceres::Solver::Options options;
  options.linear_solver_type = ceres::DENSE_SCHUR;
  ceres::Solver::Summary summary;
  ceres::Solve(options, &problem, &summary);
  if (!summary.IsSolutionUsable()) throw gf::Error(summary.message);
  std::printf("%-9s cost %.6g to %.9g. Jacobians take %.2f ms, or %.2f ms with Ceres's assembly\n",
              name, summary.initial_cost, summary.final_cost, 1e3 * seconds,
              1e3 * summary.jacobian_evaluation_time_in_seconds / summary.num_jacobian_evaluations);
  return seconds;
}

double solve_by_ceres(Scene scene) {
  ceres::Problem problem;
  for (const auto& [camera, point, error] : scene.sightings) {
    problem.AddResidualBlock(with_jets(error), nullptr, scene.cameras[camera].data(),
                             scene.points[point].data());
  }
  return solve("Ceres", problem, nullptr, scene);
}

double solve_by_gradfuse(Scene& scene) {
  gf::CeresBatches batches;
  ceres::Problem problem(batches.problem_options());
  for (const auto& [camera, point, error] : scene.sightings) {
    batches.add<2, 9, 3>(problem, new Reprojection(error), nullptr, scene.cameras[camera].data(),
                         scene.points[point].data());
  }
  return solve("gradfuse", problem, &batches, scene);
}

void draw(const Scene& before, const Scene& after, const std::filesystem::path& path) {
  svg::save(path, 800, 430, [&](std::ostream& out) {
    for (const auto& [scene, middle, title] :
         {std::tuple(&before, 200, "The points as guessed"), {&after, 600, "After adjustment"}}) {
      svg::text(out, middle, 28, "middle", title);
      out << "<path stroke='#1f5fa8' stroke-width='2' stroke-linecap='round' d='";
      for (size_t i = 0; i < scene->points.size(); i += scene->points.size() / 2000 + 1)
        out << "M" << middle + 52 * scene->points[i].x() << " " << 210 - 52 * scene->points[i].y()
            << "h0";
      out << "'/>\n";
    }
  });
  std::cout << "wrote " << path.string() << "\n";
}

}  // namespace

int main(int argc, char** argv) try {
  size_t cameras = 24, points = 10'000;
  std::filesystem::path plot = "bundle_adjustment.svg";
  CLI::App app("Adjusts cameras and points with Ceres, with its derivatives and with gradfuse's.");
  app.option_defaults()->always_capture_default();
  app.add_option("--cameras", cameras, "How many there are")->check(CLI::Range(6, 100));
  app.add_option("--points", points, "Six cameras see each")->check(CLI::Range(200, 10'000'000));
  app.add_option("--plot", plot, "Where the picture goes")->type_name("FILE");
  CLI11_PARSE(app, argc, argv);

  // Ceres uses one thread by default.
  gf::set_num_threads(1);
  const Scene guess(cameras, points);
  Scene scene = guess;
  const double own = solve_by_ceres(guess);
  std::printf("gradfuse's Jacobians are %.1f times as fast\n", own / solve_by_gradfuse(scene));
  draw(guess, scene, plot);
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << "\n";
  return 1;
}
