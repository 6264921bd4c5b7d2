#include "solvers/convergence.h"

#include <gradfuse/ops.h>

#include <cmath>

#include "core/diagnostics.h"
#include "ops/primitives.h"

namespace gradfuse::detail {
namespace {

/// The fields of a `Shortfall`.
Tensor shortfall_bits(const Tensor& reason, const Tensor& steps, const Tensor& figure) {
  const Tensor magnitude = nan_to_num(
      round(log2(abs(figure.to(float64))) * Shortfall::per_doubling) +
          Shortfall::most_magnitude / 2,
      {.nan = Shortfall::most_magnitude, .posinf = Shortfall::most_magnitude, .neginf = 0});
  const Tensor top = (reason << Shortfall::step_bits) | minimum(steps, Shortfall::most_steps);
  return (((top << 1) | (figure < 0).to(int64)) << Shortfall::magnitude_bits) | magnitude.to(int64);
}

}  // namespace

double default_rtol(DType dtype) { return dtype == float64 ? 1e-8 : 1e-5; }

void check_tolerances(double rtol, double atol, const Dim& max_steps) {
  if (!std::isfinite(rtol + atol) || rtol < 0 || atol < 0 || rtol + atol == 0)
    fail("rtol and atol must be finite and at least 0, and not both 0, but got {} and {}", rtol,
         atol);
  if (max_steps < 1) fail("max_steps must be positive, but got {}", max_steps);
}

Tensor if_converged(const Outcome& outcome, const Dim& max_steps, Shortfall::Reason out_of_steps,
                    Shortfall::Reason stalled, const Origin& origin) {
  const OpScope op(origin);
  const auto& [converged, steps, progress] = outcome.status;
  const Tensor reason =
      where(steps >= max_steps, static_cast<int64_t>(out_of_steps), static_cast<int64_t>(stalled));
  return unless_faulty(outcome.x, where(converged, 0, shortfall_bits(reason, steps, progress)),
                       CheckRole::Converged);
}

Tensor derivative_from(const Outcome& outcome, const Dim& max_steps, bool raises,
                       const Origin& origin) {
  return raises ? if_converged(outcome, max_steps, {origin.operation, origin.where, true})
                : where(outcome.status.converged, outcome.x, NAN);
}

}  // namespace gradfuse::detail
