// Finds the flow that stirs a disc of dye into the letter S. The solver is pseudo-spectral, for the
// Navier-Stokes equations on a periodic square, and its adjoint comes from the tape.

#include <CLI/CLI.hpp>
#include <gradfuse/gradfuse.h>

#include <complex>
#include <cstdio>
#include <numbers>

#include "heat_maps.h"

namespace gf = gradfuse;
using namespace std::complex_literals;

namespace {

// The square's side is 2 pi.
constexpr int64_t points = 64, time_steps = 40;
constexpr double time_step = 0.04, viscosity = 4e-3;

// The state is the spectra of two fields, stacked: the vorticity, and the dye that it carries.
class Solver {
 public:
  gf::Tensor simulate(const gf::Tensor& fields) const {
    const auto step = [this](const gf::Tensor& now, std::tuple<> none) {
      return std::pair(advance(now), none);
    };
    const gf::Tensor start = gf::fft::rfft2(fields) * kept_;
    return gf::fft::irfft2(gf::scan(step, start, std::tuple(), {.length = time_steps}).first);
  }

  // A field with only the long waves of another.
  gf::Tensor smooth(const gf::Tensor& field) const {
    return gf::fft::irfft2(gf::fft::rfft2(field) * gf::exp(-k_squared_ / 25));
  }

 private:
  // The rate at which the flow changes both fields: -(u d/dx + v d/dy).
  gf::Tensor advection(const gf::Tensor& spectra) const {
    const gf::Tensor stream = spectra[0] / gf::maximum(k_squared_, 1);
    const auto derivative = [](const gf::Tensor& k, const gf::Tensor& of) {
      return gf::fft::irfft2(1i * k * of);
    };
    const gf::Tensor u = derivative(ky_, stream), v = -derivative(kx_, stream);
    return -gf::fft::rfft2(u * derivative(kx_, spectra) + v * derivative(ky_, spectra)) * kept_;
  }

  // The midpoint method. Diffusion is exact, as a factor for each half of the step.
  gf::Tensor advance(const gf::Tensor& now) const {
    const gf::Tensor middle = decay_ * (now + time_step / 2 * advection(now));
    return decay_ * (decay_ * now + time_step * advection(middle));
  }

  gf::Tensor kx_ = points * gf::fft::rfftfreq(points);
  gf::Tensor ky_ = points * gf::unsqueeze(gf::fft::fftfreq(points), 1);
  gf::Tensor k_squared_ = kx_ * kx_ + ky_ * ky_;
  gf::Tensor decay_ = gf::exp(-viscosity * time_step / 2 * k_squared_);
  // Products of shorter waves would alias.
  gf::Tensor kept_ = 3 * gf::maximum(gf::abs(kx_), gf::abs(ky_)) < points;
};

// The dye at the start, and as it should end.
std::pair<gf::Tensor, gf::Tensor> disc_and_letter() {
  const gf::Tensor x =
      (gf::arange(points) + 0.5) * (2 * std::numbers::pi / points) - std::numbers::pi;
  const gf::Tensor z = gf::complex(x, gf::unsqueeze(x, 1));
  const auto within = [](double radius, const gf::Tensor& distance) {
    return gf::sigmoid(8 * (radius - distance));
  };
  // Three quarters of a ring, and the same turned by half a circle.
  const auto hook = [&](const gf::Tensor& from_centre) {
    const gf::Tensor gap = (gf::real(from_centre) > 0) & (gf::imag(from_centre) > 0);
    return gf::where(gap, 0, within(0.3, gf::abs(gf::abs(from_centre) - 0.9)));
  };
  return {within(1.27, gf::abs(z)), gf::maximum(hook(z + 0.9i), hook(0.9i - z))};
}

void stir(int steps, const std::filesystem::path& path) {
  const Solver solver;
  const std::pair<gf::Tensor, gf::Tensor> dyes = disc_and_letter();
  const gf::Tensor &disc = dyes.first, &letter = dyes.second;
  const gf::Variable control(gf::zeros({points, points}));
  const auto vorticity = [&] { return solver.smooth(control); };
  const auto dye_at_end = [&] { return solver.simulate(gf::stack({vorticity(), disc}))[1]; };
  const auto miss = [&] { return gf::norm(dye_at_end() - letter) / gf::norm(letter); };

  const gf::optim::Adam adam({control}, {.lr = 0.15});
  const auto step = gf::compile([&] {
    gf::GradientTape tape;
    gf::Tensor value = miss();
    adam.step(tape.gradient(value, adam.parameters()));
    return value;
  });
  for (int i = 0; i < steps; ++i) {
    const gf::Tensor value = step();
    if (i % 50 == 0) std::printf("step %4d   miss %.3f\n", i, value.item<double>());
  }
  std::printf("the dye misses the letter by %.0f%%\n", 100 * miss().item<double>());
  save_heat_maps(path, {{"dye at the start", disc},
                        {"vorticity at the start", vorticity()},
                        {"dye at the end", dye_at_end()},
                        {"target", letter}});
  std::cout << "wrote " << path.string() << "\n";
}

}  // namespace

int main(int argc, char** argv) try {
  int steps = 200;
  std::filesystem::path plot = "fluid.svg";
  CLI::App app("Stirs dye into a letter, by differentiating through a spectral fluid solver.");
  app.option_defaults()->always_capture_default();
  app.add_option("--steps", steps, "Steps of the optimiser")->check(CLI::Range(1, 10'000'000));
  app.add_option("--plot", plot, "Where the picture goes")->type_name("FILE");
  CLI11_PARSE(app, argc, argv);
  stir(steps, plot);
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << "\n";
  return 1;
}
