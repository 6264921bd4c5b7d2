#pragma once

#include "autodiff/pure_function.h"

namespace gradfuse::detail {

/// The values inside the function of a differential equation that can change faster than its
/// solution does: waves such as `cos(20 * t)`, and switches such as `t < 3`. A factor such as
/// `a * a` at zero hides one from the solution and from its first derivatives. But derivatives of
/// any order are made of these values and their slopes, so steps that follow them serve all.
class Signals {
 public:
  enum class Kind : uint8_t {
    /// A smooth value that stays between -1 and 1, and one that need not.
    Bounded,
    Unbounded,
    /// A function of time alone that is constant between its jumps.
    Switch,
    /// A function of the state, at whose zeros the equations jump or have a kink.
    Crossing,
  };

  /// The function takes the time and the state, and must outlive this.
  explicit Signals(const PureFunction& function);

  /// A part is undefined if the function has no such signal.
  struct Change {
    /// How far the signals are from cubics, up to 1. It is about `pow(angle / 4.4, 4)` for a wave
    /// that turns by that angle.
    Tensor roughness;
    Tensor switches;
  };
  /// What happens along the straight line between two points.
  Change between(const Tensor& t0, const Tensor& y0, const Tensor& t1, const Tensor& y1) const;

  bool has(Kind kind) const { return std::ranges::count(kinds_, kind) > 0; }

 private:
  const PureFunction& function_;
  /// It has the function's inputs, and an output for each signal.
  Graph graph_;
  std::vector<Kind> kinds_;
};

}  // namespace gradfuse::detail
