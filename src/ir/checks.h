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
  Range,  // The value is 1 if an argument is outside the range that its operation needs.
};

std::string_view to_string(CheckRole role);

/// Raises because `value` is outside [0, `bound`).
[[noreturn]] void raise_failed_check(CheckRole role, int64_t value, int64_t bound);

}  // namespace gradfuse::detail
