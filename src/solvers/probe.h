#pragma once

#include "autodiff/pure_function.h"
#include "solvers/steppers.h"

namespace gradfuse::detail {

/// The derivatives of a solution in one arbitrary direction, which moves both its start and all
/// that its equations close over. Steps that are accurate for these are so for other derivatives of
/// the same orders.
struct Probe {
  /// From the first derivative on, whose elements are 1 at most.
  std::vector<OdePoint> derivatives;
  /// How far it moves what the equations close over. It shrinks with the derivatives.
  Tensor gain;
  GRADFUSE_FIELDS(derivatives, gain)
};

/// The right-hand side of a differential equation. Times are `float64`.
class Equations {
 public:
  explicit Equations(const PureFunction& function);

  Tensor operator()(const Tensor& t, const Tensor& y) const;

  /// Whether a derivative of the function may be infinite where its value is finite, as that of a
  /// square root is at zero.
  bool may_be_steep() const { return may_be_steep_; }

  /// It has as many of `order` derivatives as the function has in forward mode, or is nothing.
  std::optional<Probe> start_probe(const Tensor& t, const Tensor& y, size_t order);
  /// Whether the probe that `start_probe` gave moves what the function closes over too.
  bool probes_closure() const { return directions_.size() == function_.closed_over().size(); }

  struct Probed {
    OdeStep step;
    Probe probe;
    /// The mean square of the probe's error, for the derivative in which that is largest.
    Tensor error;
  };
  Probed step_with(const Probe& probe, const Stepper& stepper, const Tensor& t,
                   const OdePoint& start, const Tensor& h) const;

 private:
  /// The gradient of a mixture of the slope's elements, in each value that the function closes
  /// over. It is undefined where there is none.
  std::vector<Tensor> effects_at(const Tensor& t, const Tensor& y) const;
  /// The same value, whose derivatives in `shift` are those along `directions_`.
  Tensor shifted_by(const Tensor& shift, const Tensor& t, const Tensor& y) const;

  std::optional<Probe> try_probe(const Tensor& t, const Tensor& y, size_t order) const;

  const PureFunction& function_;
  DType time_dtype_;
  bool may_be_steep_;
  /// For each value that the function closes over. It is undefined for one that stays as it is.
  Tensors directions_;
};

}  // namespace gradfuse::detail
