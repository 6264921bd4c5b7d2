// Solves Burgers' equation u_t + u u_x = ν u_xx, from u(0, x) = -sin(πx) and with u(t, ±1) = 0, by
// training a network to satisfy it. The loss has second derivatives, so its gradient has third
// ones.

#include <CLI/CLI.hpp>
#include <gradfuse/gradfuse.h>

#include <cstdio>
#include <numbers>

#include "common/plot.h"

namespace gf = gradfuse;

namespace {

constexpr double pi = std::numbers::pi;
constexpr double viscosity = 0.01 / pi;

// It takes one time and one place. Its form alone meets the initial and boundary conditions.
struct Solution final : gf::nn::Module<Solution> {
  gf::nn::Linear first{2, 32}, second{32, 32}, third{32, 32}, fourth{32, 32}, out{32, 1};
  GRADFUSE_FIELDS(first, second, third, fourth, out)

  gf::Tensor forward(const gf::Tensor& t, const gf::Tensor& x) const {
    gf::Tensor h = gf::stack({2 * t - 1, 4 * x});
    for (const gf::nn::Linear* layer : {&first, &second, &third, &fourth})
      h = gf::tanh((*layer)(h));
    return t * (1 - x * x) * out(h)[0] - gf::sin(pi * x);
  }
};

// How far the network is from satisfying the equation at one point.
gf::Tensor residual(const Solution& u, const gf::Tensor& t, const gf::Tensor& x) {
  const auto u_t = gf::grad<0>(std::cref(u));
  const auto u_x = gf::grad<1>(std::cref(u));
  const auto u_xx = gf::grad<1>(u_x);
  return u_t(t, x) + u(t, x) * u_x(t, x) - viscosity * u_xx(t, x);
}

// The Cole–Hopf transform gives the solution as a weighted mean of the initial values around x.
gf::Tensor exact(const gf::Tensor& t, const gf::Tensor& x) {
  const gf::Tensor z = gf::linspace(-12, 12, 1001, {.dtype = gf::float64});
  const gf::Tensor y = x - gf::sqrt(4 * viscosity * t) * z;
  const gf::Tensor weights = gf::softmax(-z * z - gf::cos(pi * y) / (2 * pi * viscosity), 0);
  return -gf::sum(weights * gf::sin(pi * y));
}

void train(const Solution& u, int steps) {
  const gf::optim::Adam adam(gf::parameters(u), {.lr = 1e-2});
  const auto residuals = gf::vmap([&](const auto& t, const auto& x) { return residual(u, t, x); });
  const auto step = gf::compile([&] {
    // Each step draws new points, more of them near x = 0, where a shock forms.
    const gf::Tensor t = gf::rand(1024);
    const gf::Tensor s = 2 * gf::rand(1024) - 1;
    gf::GradientTape tape;
    gf::Tensor loss = gf::mean(gf::square(residuals(t, s * (0.3 + 0.7 * s * s))));
    adam.step(tape.gradient(loss, adam.parameters()));
    adam.lr() *= std::pow(0.01, 1.0 / steps);
    return loss;
  });
  for (int i = 1; i <= steps; ++i) {
    const gf::Tensor loss = step();
    if (i % 1000 == 0) std::printf("step %5d   loss %.2e\n", i, loss.item<double>());
  }
}

// A function of one point, at every pair of a time and a place.
gf::Tensor on_grid(const auto& function, const gf::Tensor& times, const gf::Tensor& places) {
  const auto along_x = gf::vmap(std::cref(function), {.in_axes = {gf::none, 0}});
  return gf::vmap(along_x, {.in_axes = {0, gf::none}})(times, places);
}

void report(const Solution& u, const std::filesystem::path& path) {
  const gf::Tensor times = gf::linspace(0, 1, 101);
  const gf::Tensor places = gf::linspace(-1, 1, 256);
  const gf::Tensor found = on_grid(u, times, places);
  const gf::Tensor wanted = on_grid(exact, times, places);
  const gf::Tensor error =
      gf::linalg::vector_norm(found - wanted) / gf::linalg::vector_norm(wanted);
  std::printf("relative L2 error %.2f%%\n", 100 * error.item<double>());

  Plot plot("Burgers' equation: the network, and the exact solution (dashed)", "x", places);
  for (const auto& [row, label] : {std::pair(10, "t = 0.1"), {40, "t = 0.4"}, {100, "t = 1"}}) {
    plot.add(label, found[row]);
    plot.add_reference(wanted[row]);
  }
  plot.save(path);
  std::cout << "wrote " << path.string() << "\n";
}

}  // namespace

int main(int argc, char** argv) try {
  int steps = 10'000;
  uint64_t seed = 0;
  std::filesystem::path plot = "burgers.svg";
  CLI::App app("Solves Burgers' equation with a physics-informed network.");
  app.option_defaults()->always_capture_default();
  app.add_option("--steps", steps, "Training steps")->check(CLI::Range(1, 10'000'000));
  app.add_option("--seed", seed, "Fixes the first weights and the points");
  app.add_option("--plot", plot, "Where the picture goes")->type_name("FILE");
  CLI11_PARSE(app, argc, argv);

  gf::manual_seed(seed);
  const Solution u;
  train(u, steps);
  report(u, plot);
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << "\n";
  return 1;
}
