// Finds the pushes that swing a hanging pole upright on a cart, by differentiating a simulation.

#include <CLI/CLI.hpp>
#include <gradfuse/gradfuse.h>

#include <cstdio>
#include <numbers>

#include "common/plot.h"

namespace gf = gradfuse;

namespace {

// In kilograms, metres, seconds and newtons. The pole's mass is at its end.
constexpr double cart_mass = 1, pole_mass = 0.3, pole_length = 0.5, gravity = 9.81;
constexpr double time_step = 0.01, most_force = 10;
constexpr int64_t time_steps = 200;

// The angle is 0 when the pole hangs.
struct State {
  gf::Tensor position, velocity, angle, spin;
  GRADFUSE_FIELDS(position, velocity, angle, spin)
};

// One step of the semi-implicit Euler method.
State advance(const State& now, const gf::Tensor& force) {
  const gf::Tensor sine = gf::sin(now.angle);
  const gf::Tensor cosine = gf::cos(now.angle);
  const gf::Tensor pull = pole_mass * sine * (pole_length * now.spin * now.spin + gravity * cosine);
  const gf::Tensor acceleration = (force + pull) / (cart_mass + pole_mass * sine * sine);
  const gf::Tensor velocity = now.velocity + time_step * acceleration;
  const gf::Tensor spin =
      now.spin - time_step / pole_length * (acceleration * cosine + gravity * sine);
  return {now.position + time_step * velocity, velocity, now.angle + time_step * spin, spin};
}

// The last state, and a `State` of all states. The loop is machine code, and so is its gradient.
std::pair<State, State> simulate(const gf::Tensor& forces) {
  const gf::Tensor zero = gf::zeros({});
  const auto step = [](const State& now, const gf::Tensor& force) {
    return std::pair(advance(now, force), now);
  };
  return gf::scan(step, State{zero, zero, zero, zero}, forces);
}

// It is least if the cart ends at rest where it began, with the pole upright, after little effort.
gf::Tensor cost(const gf::Tensor& forces) {
  const State end = simulate(forces).first;
  const gf::Tensor misses =
      gf::stack({end.position, end.velocity, end.angle - std::numbers::pi, end.spin / 4});
  return gf::sum(gf::square(misses)) + 1e-3 * gf::mean(gf::square(forces));
}

gf::Tensor find_forces(int steps) {
  const gf::Variable controls(gf::zeros(time_steps));
  const auto forces = [&] { return most_force * gf::tanh(controls); };
  const gf::optim::Adam adam({controls}, {.lr = 0.05});
  const auto step = gf::compile([&] {
    gf::GradientTape tape;
    gf::Tensor value = cost(forces());
    adam.step(tape.gradient(value, adam.parameters()));
    adam.lr() *= std::pow(0.01, 1.0 / steps);
    return value;
  });
  for (int i = 0; i < steps; ++i) {
    const gf::Tensor value = step();
    if (i % 500 == 0) std::printf("step %4d   cost %.4f\n", i, value.item<double>());
  }
  return forces();
}

void report(const gf::Tensor& forces, const std::filesystem::path& path) {
  const auto [end, all] = simulate(forces);
  std::printf("the pole ends at %.0f degrees and %.2f rad/s, the cart at %.2f m and %.2f m/s\n",
              end.angle.item<double>() * 180 / std::numbers::pi, end.spin.item<double>(),
              end.position.item<double>(), end.velocity.item<double>());
  Plot plot("Swinging a pole up", "seconds", gf::arange(time_steps) * time_step);
  plot.add("pole (rad)", all.angle);
  plot.add("cart (m)", all.position);
  plot.add("force (10 N)", forces / 10);
  plot.add_reference(gf::full_like(forces, std::numbers::pi));
  plot.save(path);
  std::cout << "wrote " << path.string() << "\n";
}

}  // namespace

int main(int argc, char** argv) try {
  int steps = 3000;
  std::filesystem::path plot = "cart_pole.svg";
  CLI::App app("Swings a pole up on a cart, by differentiating through the simulation.");
  app.option_defaults()->always_capture_default();
  app.add_option("--steps", steps, "Steps of the optimiser")->check(CLI::Range(1, 10'000'000));
  app.add_option("--plot", plot, "Where the picture goes")->type_name("FILE");
  CLI11_PARSE(app, argc, argv);
  report(find_forces(steps), plot);
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << "\n";
  return 1;
}
