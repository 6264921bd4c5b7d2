#pragma once

#include <cstdint>
#include <string_view>

namespace gradfuse::detail {

/// What a check on values is for, which decides the error that it raises. Program files have
/// these numbers, so a new one goes at the end.
enum class CheckRole : uint8_t {
  Index,
  Label,
  Subscript,  // An index that has been counted from the front if it could be.
  Divisor,
  Probabilities,
  PositiveDefinite,  // The value is the order of the first minor that is not.
  Invertible,
  Range,      // The value is 0, or the `Range` that an argument is outside of.
  Converged,  // The value is 0, or a `Shortfall` in bits.
  Pattern,    // The value is 1 if an index is not what a sparse derivative's pattern was found for.
};

/// What an argument's values must be. Program files have these numbers too.
enum class Range : uint8_t {
  Probability = 1,
  Quantile,
  Deviation,
  MeanCount,
  Rate,
  Concentration,
  Bounds,
  Weight,
  Length,
  Times,
};

/// How far a solver got. A check reports a single integer, so that has three fields. From the top:
/// the reason, the steps, and a real number as its sign and the logarithm of its magnitude.
struct Shortfall {
  /// For the first two, the real number is a residual. For the others it is a time.
  enum class Reason : uint8_t { OutOfSteps = 1, Stalled, OutOfTimeSteps, StepTooSmall };

  static constexpr int step_bits = 25, magnitude_bits = 34;
  /// A magnitude of 1 is in the middle of the field, and each doubling adds this much, which leaves
  /// six digits. 0 stands for zero, and the largest value for a number that is not finite.
  static constexpr int64_t per_doubling = int64_t{1} << (magnitude_bits - 12);
  static constexpr int64_t most_magnitude = (int64_t{1} << magnitude_bits) - 1;
  static constexpr int64_t most_steps = (int64_t{1} << step_bits) - 1;
};

std::string_view to_string(CheckRole role);

/// Raises because `value` is outside [0, `bound`).
[[noreturn]] void raise_failed_check(CheckRole role, int64_t value, int64_t bound);

}  // namespace gradfuse::detail
