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
  Range,  // The value is 0, or the `Range` that an argument is outside of.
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
};

std::string_view to_string(CheckRole role);

/// Raises because `value` is outside [0, `bound`).
[[noreturn]] void raise_failed_check(CheckRole role, int64_t value, int64_t bound);

}  // namespace gradfuse::detail
