#pragma once

#include <gradfuse/numerics/solvers.h>
#include <gradfuse/ops.h>

#include "core/origin.h"
#include "ir/checks.h"

namespace gradfuse::detail {

/// What an iteration on vectors has found.
struct Outcome {
  Tensor x;
  solvers::Status status;
};

inline Tensor largest_magnitude(const Tensor& x) { return amax(abs(x)); }

double default_rtol(DType dtype);

/// Raises unless the options are in range.
void check_tolerances(double rtol, double atol, const Dim& max_steps);

/// The outcome's `x`, through a check that raises unless it has converged. A solver that has taken
/// `max_steps` ran out of steps, and any other has stalled. The check is part of the graph, and its
/// error names `origin`.
Tensor if_converged(const Outcome& outcome, const Dim& max_steps, Shortfall::Reason out_of_steps,
                    Shortfall::Reason stalled, const Origin& origin);

/// The same for an iteration whose progress is a residual.
inline Tensor if_converged(const Outcome& outcome, const Dim& max_steps, const Origin& origin) {
  return if_converged(outcome, max_steps, Shortfall::Reason::OutOfSteps, Shortfall::Reason::Stalled,
                      origin);
}

/// The linear solve inside a derivative has no status to report to. If the solver may not raise,
/// one that fails gives NaN.
Tensor derivative_from(const Outcome& outcome, const Dim& max_steps, bool raises,
                       const Origin& origin);

}  // namespace gradfuse::detail
