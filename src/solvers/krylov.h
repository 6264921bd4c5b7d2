#pragma once

#include "autodiff/raveling.h"
#include "solvers/convergence.h"

namespace gradfuse::detail {

struct LinearSystem {
  VectorFunction a;
  Tensor b;
  /// Undefined for zeros.
  Tensor x0;
  VectorFunction preconditioner;
};

struct KrylovLimits {
  double rtol, atol;
  Dim max_steps;
  /// Set for GMRES, and unset for conjugate gradients.
  std::optional<int64_t> restart;
};

/// Ten times what exact arithmetic would need.
Dim default_krylov_steps(const Dim& unknowns);

/// Iterates, with no derivative and no check.
Outcome iterate_krylov(const LinearSystem& system, const KrylovLimits& limits);

}  // namespace gradfuse::detail
