// The coefficients are from Hairer, Nørsett and Wanner, Solving Ordinary Differential Equations,
// volume I, sections II.5 and II.6, and volume II, section IV.7.

#include "solvers/steppers.h"

#include <gradfuse/ops.h>
#include <gradfuse/transforms.h>

namespace gradfuse::detail {
namespace {

/// The sum of the first stages, with these weights.
Tensor weighted(const std::vector<Tensor>& stages, std::span<const double> weights) {
  Tensor total;
  for (size_t i = 0; i < std::min(stages.size(), weights.size()); ++i) {
    if (weights[i] != 0)
      total = total.defined() ? total + weights[i] * stages[i] : weights[i] * stages[i];
  }
  return total;
}

OdeStep dormand_prince_step(Field f, const Tensor& t, const OdePoint& start, const Tensor& h) {
  constexpr std::array times = {1. / 5, 3. / 10, 4. / 5, 8. / 9, 1., 1.};
  constexpr std::array<std::array<double, 6>, 6> weights = {{
      {1. / 5},
      {3. / 40, 9. / 40},
      {44. / 45, -56. / 15, 32. / 9},
      {19372. / 6561, -25360. / 2187, 64448. / 6561, -212. / 729},
      {9017. / 3168, -355. / 33, 46732. / 5247, 49. / 176, -5103. / 18656},
      {35. / 384, 0, 500. / 1113, 125. / 192, -2187. / 6784, 11. / 84},
  }};
  constexpr std::array errors = {71. / 57600,      0.,        -71. / 16695, 71. / 1920,
                                 -17253. / 339200, 22. / 525, -1. / 40};
  constexpr std::array middle = {-12715105075. / 11282082432,  0.,
                                 87487479700. / 32700410799,   -10690763975. / 1880347072,
                                 701980252875. / 199316789632, -1453857185. / 822651844,
                                 69997945. / 29380423};
  const Tensor width = h.to(start.y.dtype());
  std::vector<Tensor> slopes = {start.slope};
  Tensor change, y;
  for (size_t i = 0; i < times.size(); ++i) {
    change = width * weighted(slopes, weights[i]);
    y = start.y + change;
    slopes.push_back(f(t + times[i] * h, y));
  }
  const Tensor bend = width * start.slope - change;
  return {{y, slopes.back()},
          width * weighted(slopes, errors),
          {bend, change - width * slopes.back() - bend, width * weighted(slopes, middle)}};
}

/// Its stages are those of the book divided by `h`, so that a step of length zero is well defined.
OdeStep rodas_step(Field f, const Tensor& t, const OdePoint& start, const Tensor& h) {
  constexpr double gamma = 0.25;
  constexpr std::array times = {0.386, 0.21, 0.63, 1., 1.};
  constexpr std::array drifts = {-0.1043, 0.1035, -0.0362, 0., 0.};
  constexpr std::array<std::array<double, 5>, 5> weights = {{
      {1.544},
      {0.9466785280815826, 0.2557011698983284},
      {3.314825187068521, 2.896124015972201, 0.9986419139977817},
      {1.221224509226641, 6.019134481288629, 12.53708332932087, -0.6878860361058950},
      {1.221224509226641, 6.019134481288629, 12.53708332932087, -0.6878860361058950, 1},
  }};
  constexpr std::array<std::array<double, 5>, 5> couplings = {{
      {-5.6688},
      {-2.430093356833875, -0.2063599157091915},
      {-0.1073529058151375, -9.594562251023355, -20.47028614809616},
      {7.496443313967647, -10.24680431464352, -33.99990352819905, 11.70890893206160},
      {8.083246795921522, -7.981132988064893, -31.52159432874371, 16.31930543123136,
       -6.058818238834054},
  }};
  const Tensor width = h.to(start.y.dtype());
  // An infinite slope would make every stage zero, and the estimate of the error too.
  const auto if_finite = [](const Tensor& slopes) { return where(isfinite(slopes), slopes, 0); };
  const Tensor jacobian = if_finite(jacfwd([&](const Tensor& y) { return f(t, y); })(start.y));
  const Tensor drift =
      if_finite(jvp([&](const Tensor& now) { return f(now, start.y); }, t, h).second);
  const Tensor matrix = eye(start.y.size(0), {width.dtype()}) / gamma - width * jacobian;
  // The compiler merges the factorisations.
  const auto solve = [&](const Tensor& side) { return linalg::solve_ex(matrix, side).result; };

  std::vector<Tensor> stages = {solve(start.slope + gamma * drift)};
  Tensor y;
  for (size_t i = 0; i < times.size(); ++i) {
    y = start.y + width * weighted(stages, weights[i]);
    const Tensor side = f(t + times[i] * h, y) + weighted(stages, couplings[i]);
    stages.push_back(solve(drifts[i] == 0 ? side : side + drifts[i] * drift));
  }
  const Tensor error = width * stages.back();
  y += error;
  return {{y, f(t + h, y)}, error, {}};
}

}  // namespace

const Stepper dormand_prince{dormand_prince_step, 5, 3};
const Stepper rodas{rodas_step, 4, 0};

Tensor interpolate(const Tensor& first, const Tensor& last, const std::vector<Tensor>& bends,
                   const Tensor& s) {
  const Tensor rest = 1 - s;
  return rest * first + s * (last + rest * (bends[0] + s * (bends[1] + rest * bends[2])));
}

}  // namespace gradfuse::detail
