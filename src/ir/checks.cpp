#include "ir/checks.h"

#include <cmath>

#include "core/diagnostics.h"

namespace gradfuse::detail {

namespace {

std::string_view demand_of(Range range) {
  switch (range) {
    case Range::Probability: return "each probability must be in [0, 1]";
    case Range::Quantile: return "each q must be in [0, 1]";
    case Range::Deviation: return "each deviation or variance must be at least 0";
    case Range::MeanCount: return "each mean count must be finite and at least 0";
    case Range::Rate: return "each rate must be positive";
    case Range::Concentration: return "each concentration must be finite and positive";
    case Range::Bounds: return "each lower bound must be below its upper one";
    case Range::Weight: return "each weight must be at least 0";
    case Range::Times: return "each time must be finite and go on in the direction of the others";
    case Range::Length: break;
  }
  return "each length must be from 0 to the size of its axis";
}

[[noreturn]] void raise_shortfall(int64_t bits) {
  const int64_t magnitude = bits & Shortfall::most_magnitude;
  const bool is_negative = ((bits >>= Shortfall::magnitude_bits) & 1) != 0;
  const int64_t steps = (bits >>= 1) & Shortfall::most_steps;
  const int64_t above_one = magnitude - Shortfall::most_magnitude / 2;
  double figure = std::exp2(static_cast<double>(above_one) / Shortfall::per_doubling);
  if (magnitude == 0) figure = 0;
  if (magnitude == Shortfall::most_magnitude) figure = NAN;
  if (is_negative) figure = -figure;

  switch (static_cast<Shortfall::Reason>(bits >> Shortfall::step_bits)) {
    case Shortfall::Reason::OutOfSteps:
      fail<ConvergenceError>("has not converged in {} steps, and the residual is still {:.3g}",
                             steps, figure);
    case Shortfall::Reason::OutOfTimeSteps:
      fail<ConvergenceError>(
          "has reached only t = {:.6g} in {} steps. Raise max_steps, or set stiff if the equations "
          "are",
          figure, steps);
    case Shortfall::Reason::StepTooSmall:
      fail<ConvergenceError>(
          "has reached only t = {:.6g}, in {} steps, where no step is small enough. The solution "
          "may be singular or not finite there",
          figure, steps);
    case Shortfall::Reason::Stalled: break;
  }
  fail<ConvergenceError>("makes no progress after {} steps, and the residual is still {:.3g}",
                         steps, figure);
}

}  // namespace

std::string_view to_string(CheckRole role) {
  switch (role) {
    case CheckRole::Index: break;
    case CheckRole::Label: return "label";
    case CheckRole::Subscript: return "subscript";
    case CheckRole::Divisor: return "divisor";
    case CheckRole::Probabilities: return "probabilities";
    case CheckRole::PositiveDefinite: return "positive_definite";
    case CheckRole::Invertible: return "invertible";
    case CheckRole::Range: return "range";
    case CheckRole::Converged: return "converged";
    case CheckRole::Pattern: return "pattern";
  }
  return "index";
}

void raise_failed_check(CheckRole role, int64_t value, int64_t bound) {
  switch (role) {
    case CheckRole::Label:
      fail<IndexError>("each label must be in [0, {}), but got {}", bound, value);
    case CheckRole::Subscript:
      fail<IndexError>("each index must be in [{}, {}), but got {}", -bound, bound, value);
    case CheckRole::Divisor: fail("an integer divisor must not be zero, but got 0");
    case CheckRole::Probabilities:
      fail(
          "each row needs finite weights that are not negative, and enough positive ones to draw "
          "from, but got one without");
    case CheckRole::PositiveDefinite:
      fail<LinAlgError>(
          "needs a positive-definite matrix, but got one whose leading minor of order {} is not",
          value);
    case CheckRole::Invertible:
      fail<LinAlgError>("needs an invertible matrix, but got one whose pivot {} is zero", value);
    case CheckRole::Range:
      fail("{}, but got one that is not", demand_of(static_cast<Range>(value)));
    case CheckRole::Converged: raise_shortfall(value);
    case CheckRole::Pattern:
      fail<IndexError>(
          "needs the indices that its pattern was found for, but got others. It can find a new "
          "pattern only where it is called with real indices, and not with tracers");
    case CheckRole::Index: break;
  }
  fail<IndexError>("each index must be in [0, {}), but got {}", bound, value);
}

}  // namespace gradfuse::detail
