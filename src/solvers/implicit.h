#pragma once

#include "autodiff/raveling.h"

namespace gradfuse::detail {

/// Gives the x for which a linear function is `y`.
using VectorSolver = FunctionRef<Tensor(VectorFunction linear, const Tensor& y)>;

/// `solution`, a root of `f`, with the derivatives that follow from that. `solve` is given the
/// Jacobian of `f`, and `transposed_solve` its transpose.
Tensor as_root(VectorFunction f, const Tensor& solution, VectorSolver solve,
               std::optional<VectorSolver> transposed_solve = {});

/// A `VectorSolver` that builds the matrix. Where that is singular, it gives infinities or NaNs.
Tensor solve_densely(VectorFunction linear, const Tensor& y);

}  // namespace gradfuse::detail
