#pragma once

#include <gradfuse/dim.h>

#include <atomic>
#include <compare>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

/// The normal form of a symbolic `Dim`: a sum of products. Equal polynomials have equal forms.
namespace gradfuse::detail {

/// Marks the symbolic sizes that one call's body sees. All calls of a compiled function use the
/// same symbols, each with its own values, so a size that the body stores must become a plain
/// integer when its call ends. Graphs and guards keep their sizes without this mark.
struct SizeLifetime {
  explicit SizeLifetime(uint64_t depth) : depth(depth) {}

  /// Larger for a call inside another.
  uint64_t depth;
  std::atomic<bool> has_ended = false;
};
using LifetimePointer = std::shared_ptr<const SizeLifetime>;

/// A symbol, or a division that does not come out exactly.
struct Factor {
  uint64_t symbol = 0;  // Zero for a division.
  Dim numerator = {};
  Dim denominator = {};
  int64_t hint = 0;
  /// For a division: the fingerprint of its form. Divisions nest and share their parts, so a walk
  /// over the forms themselves could take exponential time.
  std::string form = {};
  LifetimePointer lifetime = {};
};

struct Term {
  int64_t coefficient;
  std::vector<std::shared_ptr<const Factor>> factors;  // Sorted, with repeats for powers.
};

struct Polynomial {
  std::vector<Term> terms;  // Highest first, and none with a coefficient of zero.
  /// The lifetime that ends first among those of its factors, or null if they have none.
  LifetimePointer lifetime = {};
};

/// A total order on forms. It says nothing about values.
std::strong_ordering compare_forms(const Dim& a, const Dim& b);

Dim to_dim(Factor factor);
Dim divide_polynomials(const Dim& a, const Dim& b);
Dim add_polynomials(const Dim& a, const Dim& b);
Dim multiply_polynomials(const Dim& a, const Dim& b);

/// Computes sizes in another arithmetic, which has `constant`, `symbol`, `add`, `multiply` and
/// `divide`. Each division is computed once.
template <class Arithmetic>
class Evaluator {
 public:
  using Result = decltype(std::declval<Arithmetic&>().constant(0));

  explicit Evaluator(Arithmetic& arithmetic) : arithmetic_(arithmetic) {}

  Result operator()(const Dim& dim) {
    const auto& [value, polynomial] = Access::state(dim);
    if (!dim.is_symbolic()) return arithmetic_.constant(value);
    Result sum = arithmetic_.constant(0);
    for (const Term& term : polynomial->terms) {
      Result product = arithmetic_.constant(term.coefficient);
      for (const auto& factor : term.factors) product = arithmetic_.multiply(product, of(*factor));
      sum = arithmetic_.add(sum, product);
    }
    return sum;
  }

 private:
  Result of(const Factor& factor) {
    if (factor.symbol != 0) return arithmetic_.symbol(factor);
    if (const auto known = divisions_.find(factor.form); known != divisions_.end())
      return known->second;
    const Result numerator = (*this)(factor.numerator);
    const Result quotient = arithmetic_.divide(numerator, (*this)(factor.denominator));
    return divisions_[factor.form] = quotient;
  }

  Arithmetic& arithmetic_;
  std::unordered_map<std::string_view, Result> divisions_;
};

template <class Arithmetic>
auto evaluate_in(Arithmetic& arithmetic, const Dim& dim) {
  return Evaluator(arithmetic)(dim);
}

}  // namespace gradfuse::detail
