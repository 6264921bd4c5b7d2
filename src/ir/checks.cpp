#include "ir/checks.h"

#include "core/diagnostics.h"

namespace gradfuse::detail {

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
    default: fail<IndexError>("each index must be in [0, {}), but got {}", bound, value);
  }
}

}  // namespace gradfuse::detail
