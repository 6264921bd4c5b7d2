#include "ir/checks.h"

#include "core/diagnostics.h"

namespace gradfuse::detail {

std::string_view to_string(CheckRole role) {
  switch (role) {
    case CheckRole::Index: break;
    case CheckRole::Label: return "label";
    case CheckRole::Subscript: return "subscript";
    case CheckRole::Divisor: return "divisor";
    case CheckRole::Probabilities: return "probabilities";
    case CheckRole::PositiveDefinite: return "positive_definite";
    case CheckRole::Invertible: return "invertible";
    case CheckRole::Range: return "range";
  }
  return "index";
}

void raise_failed_check(CheckRole role, int64_t value, int64_t bound) {
  switch (role) {
    case CheckRole::Label:
      fail<IndexError>("each label must be in [0, {}), but got {}", bound, value);
    case CheckRole::Subscript:
      fail<IndexError>("each index must be in [{}, {}), but got {}", -bound, bound, value);
    case CheckRole::Divisor: fail("an integer divisor must not be zero, but got 0");
    case CheckRole::Probabilities:
      fail(
          "each row needs finite weights that are not negative, and enough positive ones to draw "
          "from, but got one without");
    case CheckRole::PositiveDefinite:
      fail<LinAlgError>(
          "needs a positive-definite matrix, but got one whose leading minor of order {} is not",
          value);
    case CheckRole::Invertible:
      fail<LinAlgError>("needs an invertible matrix, but got one whose pivot {} is zero", value);
    case CheckRole::Range:
      fail(
          "a probability must be in [0, 1], a deviation or a mean count not negative, a rate or a "
          "concentration positive, and bounds in order, but got a value that is not");
    case CheckRole::Index: break;
  }
  fail<IndexError>("each index must be in [0, {}), but got {}", bound, value);
}

}  // namespace gradfuse::detail
