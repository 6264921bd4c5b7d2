#pragma once

#include "autodiff/pure_function.h"
#include "solvers/convergence.h"

namespace gradfuse::detail {

struct Integrated {
  /// The solution at each time, or NaN from where it failed. Its progress is a `float64` time.
  Outcome outcome;
  /// Whether forward mode works for all inputs, and no infinite slope in one can make the tangents
  /// of the others NaN.
  bool suits_tangents;
};

/// Solves a differential equation, with steps that are short enough for derivatives up to `order`.
/// The function takes a time and a vector. The times are `float64`, and in order.
Integrated integrate(const PureFunction& function, const Tensor& times, const Tensor& start,
                     const solvers::OdeOptions& options, size_t order);

}  // namespace gradfuse::detail
