// Samples a hierarchical model with Hamiltonian Monte Carlo. Many chains run side by side, in one
// compiled call. The data are Gaver and O'Muircheartaigh's (1987), on ten pumps of a power plant.
//
//   failures[i] ~ Poisson(rate[i] * hours[i])     alpha ~ Exponential(1)
//   rate[i] ~ Gamma(alpha, beta)                  beta ~ Gamma(0.1, 1)

#include <CLI/CLI.hpp>
#include <gradfuse/gradfuse.h>

#include <cstdio>

#include "common/plot.h"

namespace gf = gradfuse;

namespace {

constexpr int64_t pumps = 10, chains = 64, leaps = 12, warm_up = 200;

// `logs` holds the logarithms of the rates, of alpha and of beta, so that any real values are
// valid.
gf::Tensor log_posterior(const gf::Tensor& logs) {
  const gf::Tensor failures = gf::tensor({5., 1., 5., 14., 3., 19., 1., 1., 4., 22.});
  // In thousands.
  const gf::Tensor hours = gf::tensor({94.3, 15.7, 62.9, 126., 5.24, 31.4, 1.05, 1.05, 2.1, 10.5});
  const auto log_gamma = [](const gf::Tensor& log_x, const auto& shape, const gf::Tensor& rate) {
    return shape * (log_x + gf::log(rate)) - rate * gf::exp(log_x) - gf::lgamma(shape);
  };
  const gf::Tensor log_rates = gf::narrow(logs, 0, 0, pumps), one = gf::ones({});
  const gf::Tensor log_alpha = logs[pumps], log_beta = logs[pumps + 1];
  return gf::sum(failures * log_rates - hours * gf::exp(log_rates)) +
         gf::sum(log_gamma(log_rates, gf::exp(log_alpha), gf::exp(log_beta))) +
         log_gamma(log_alpha, 1, one) + log_gamma(log_beta, 0.1, one);
}

struct Particle {
  gf::Tensor position, momentum;
  GRADFUSE_FIELDS(position, momentum)

  gf::Tensor energy() const { return gf::dot(momentum, momentum) / 2 - log_posterior(position); }
};

// One proposal of a chain, which it takes or leaves.
gf::Tensor transition(const gf::Tensor& position) {
  const gf::Tensor stride = 0.05 + 0.2 * gf::rand({});
  const auto leapfrog = [&](const Particle& now, std::tuple<> none) {
    const gf::Tensor middle = now.position + stride / 2 * now.momentum;
    const gf::Tensor momentum = now.momentum + stride * gf::grad(log_posterior)(middle);
    return std::pair(Particle{middle + stride / 2 * momentum, momentum}, none);
  };
  const Particle start{position, gf::randn_like(position)};
  const Particle end = gf::scan(leapfrog, start, std::tuple(), {.length = leaps}).first;
  return gf::where(gf::log(gf::rand({})) < start.energy() - end.energy(), end.position, position);
}

// The draws of all chains, one in each row.
gf::Tensor sample(int64_t draws) {
  const auto transitions = gf::vmap(transition, {.randomness = gf::Randomness::Different});
  const auto step = [&](const gf::Tensor& positions, std::tuple<>) {
    const gf::Tensor next = transitions(positions);
    return std::pair(next, next);
  };
  const gf::Tensor start = gf::zeros({chains, pumps + 2}) - 1;
  const gf::Tensor all = gf::scan(step, start, std::tuple(), {.length = warm_up + draws}).second;
  return gf::flatten(gf::narrow(all, 0, warm_up, draws), 0, 1);
}

void report(const gf::Tensor& logs, const std::filesystem::path& path) {
  const gf::Tensor values = gf::exp(gf::transpose(logs, 0, 1));
  for (int64_t i = 0; i < pumps + 2; ++i) {
    const std::string name =
        i < pumps ? "rate " + std::to_string(i + 1) : (i == pumps ? "alpha" : "beta");
    const gf::Tensor range = gf::quantile(values[i], gf::tensor({0.05, 0.95}));
    std::printf("%-8s mean %.3f   90%% in [%.3f, %.3f]\n", name.c_str(),
                gf::mean(values[i]).item<double>(), range[0].item<double>(),
                range[1].item<double>());
  }
  const gf::Tensor grid = gf::linspace(-6, 2, 81);
  Plot plot("Posterior densities", "log of failures in 1,000 hours", grid);
  for (const int64_t pump : {1, 4, 7, 10}) {
    const gf::Tensor sorted = gf::sort(gf::select(logs, 1, pump - 1)).values;
    const auto count_below = [&](const gf::Tensor& x) { return gf::searchsorted(sorted, x); };
    plot.add("pump " + std::to_string(pump),
             (count_below(grid + 0.05) - count_below(grid - 0.05)) / (0.1 * sorted.size(0)));
  }
  plot.save(path);
  std::cout << "wrote " << path.string() << "\n";
}

}  // namespace

int main(int argc, char** argv) try {
  int64_t draws = 2000;
  std::filesystem::path plot = "hmc.svg";
  CLI::App app("Samples the failure rates of ten pumps with Hamiltonian Monte Carlo.");
  app.option_defaults()->always_capture_default();
  app.add_option("--draws", draws, "Draws of each chain")->check(CLI::Range(1, 100'000));
  app.add_option("--plot", plot, "Where the picture goes")->type_name("FILE");
  CLI11_PARSE(app, argc, argv);
  const gf::DefaultDTypeScope doubles(gf::float64);
  report(gf::compile(sample)(draws), plot);
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << "\n";
  return 1;
}
