#pragma once

#include <gradfuse/dim.h>

#include <compare>
#include <memory>
#include <vector>

/// The normal form of a symbolic `Dim`: a sum of products. Equal polynomials have equal forms.
namespace gradfuse::detail {

/// A symbol, or a division that does not come out exactly.
struct Factor {
  uint64_t symbol = 0;  // Zero for a division.
  Dim numerator = {};
  Dim denominator = {};
  int64_t hint = 0;
};

struct Term {
  int64_t coefficient;
  std::vector<std::shared_ptr<const Factor>> factors;  // Sorted, with repeats for powers.
};

struct Polynomial {
  std::vector<Term> terms;  // Highest first, and none with a coefficient of zero.
};

/// A total order on forms. It says nothing about values.
std::strong_ordering compare_forms(const Dim& a, const Dim& b);

Dim to_dim(Factor factor);
Dim add_polynomials(const Dim& a, const Dim& b);
Dim multiply_polynomials(const Dim& a, const Dim& b);

/// Computes `dim` in another arithmetic, which has `constant`, `symbol`, `add`, `multiply` and
/// `divide`.
template <class Arithmetic>
auto evaluate_in(Arithmetic& arithmetic, const Dim& dim) -> decltype(arithmetic.constant(0)) {
  const auto& [value, polynomial] = Access::state(dim);
  if (!polynomial) return arithmetic.constant(value);
  auto sum = arithmetic.constant(0);
  for (const Term& term : polynomial->terms) {
    auto product = arithmetic.constant(term.coefficient);
    for (const auto& factor : term.factors) {
      product = arithmetic.multiply(
          product, factor->symbol != 0
                       ? arithmetic.symbol(*factor)
                       : arithmetic.divide(evaluate_in(arithmetic, factor->numerator),
                                           evaluate_in(arithmetic, factor->denominator)));
    }
    sum = arithmetic.add(sum, product);
  }
  return sum;
}

}  // namespace gradfuse::detail
