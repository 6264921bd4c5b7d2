#include "ir/checks.h"

#include "core/diagnostics.h"

namespace gradfuse::detail {

namespace {

std::string_view demand_of(Range range) {
  switch (range) {
    case Range::Probability: return "each probability must be in [0, 1]";
    case Range::Quantile: return "each q must be in [0, 1]";
    case Range::Deviation: return "each deviation or variance must be at least 0";
    case Range::MeanCount: return "each mean count must be finite and at least 0";
    case Range::Rate: return "each rate must be positive";
    case Range::Concentration: return "each concentration must be finite and positive";
    case Range::Bounds: return "each lower bound must be below its upper one";
    case Range::Weight: return "each weight must be at least 0";
    case Range::Length: break;
  }
  return "each length must be from 0 to the size of its axis";
}

}  // namespace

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
      fail("{}, but got one that is not", demand_of(static_cast<Range>(value)));
    case CheckRole::Index: break;
  }
  fail<IndexError>("each index must be in [0, {}), but got {}", bound, value);
}

}  // namespace gradfuse::detail
