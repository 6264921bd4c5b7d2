#pragma once

#include <gradfuse/tree.h>

/// Single steps of methods for differential equations.
namespace gradfuse::detail {

using Field = FunctionRef<Tensor(const Tensor& t, const Tensor& y)>;

/// A value of the solution, and its derivative in time.
struct OdePoint {
  Tensor y, slope;
  GRADFUSE_FIELDS(y, slope)
};

struct OdeStep {
  OdePoint end;
  /// An estimate of the error in `end.y`.
  Tensor error;
  /// What `interpolate` needs. It is empty if the method has no dense output.
  std::vector<Tensor> bends;
  GRADFUSE_FIELDS(end, error, bends)
};

struct Stepper {
  /// A step of length `h`, which may be negative or zero, from `start` at the time `t`.
  OdeStep (*step)(Field f, const Tensor& t, const OdePoint& start, const Tensor& h);
  /// The power of `h` with which the estimated error grows.
  int order;
  size_t bends;
};

/// The explicit Runge-Kutta pair of orders 5 and 4 by Dormand and Prince.
extern const Stepper dormand_prince;

/// The L-stable Rosenbrock pair of orders 4 and 3 by Hairer and Wanner. It is linearly implicit, so
/// a step has no iteration, which examples under `vmap` would have to wait for. Its steps can be
/// far longer than a polynomial could follow, so it has no dense output.
extern const Stepper rodas;

/// The solution at the share `s` of a step from `first` to `last`.
Tensor interpolate(const Tensor& first, const Tensor& last, const std::vector<Tensor>& bends,
                   const Tensor& s);

}  // namespace gradfuse::detail
