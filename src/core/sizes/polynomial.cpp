#include "core/sizes/polynomial.h"

#include <algorithm>
#include <iterator>

#include "core/sizes/symbolic.h"
#include "core/support/hash.h"

namespace gradfuse::detail {
namespace {

using FactorPointer = std::shared_ptr<const Factor>;

std::strong_ordering compare_factors(const FactorPointer& a, const FactorPointer& b) {
  if (a->symbol != 0 || b->symbol != 0) return a->symbol <=> b->symbol;
  return a == b ? std::strong_ordering::equal : a->form <=> b->form;
}

bool factor_before(const FactorPointer& a, const FactorPointer& b) {
  return compare_factors(a, b) < 0;
}

// Orders products by their degree, and then by their factors. Multiplication keeps this order,
// which the long division in `divide_exactly` relies on.
std::strong_ordering compare_products(const Term& a, const Term& b) {
  if (a.factors.size() != b.factors.size()) return a.factors.size() <=> b.factors.size();
  return std::lexicographical_compare_three_way(
      a.factors.begin(), a.factors.end(), b.factors.begin(), b.factors.end(), compare_factors);
}

std::vector<Term> terms_of(const Dim& dim) {
  const auto& [value, polynomial] = Access::state(dim);
  if (dim.is_symbolic()) return polynomial->terms;
  return value == 0 ? std::vector<Term>() : std::vector<Term>{{value, {}}};
}

LifetimePointer shorter(const LifetimePointer& a, const LifetimePointer& b) {
  return !a || (b && b->depth > a->depth) ? b : a;
}

LifetimePointer lifetime_of(const Dim& dim) {
  return dim.is_symbolic() ? Access::state(dim).expression->lifetime : nullptr;
}

Dim normalise(std::vector<Term> terms) {
  std::ranges::sort(terms, [](const Term& a, const Term& b) { return compare_products(a, b) > 0; });
  std::vector<Term> merged;
  for (Term& term : terms) {
    if (!merged.empty() && compare_products(merged.back(), term) == 0) {
      merged.back().coefficient = checked_add(merged.back().coefficient, term.coefficient);
    } else {
      merged.push_back(std::move(term));
    }
  }
  std::erase_if(merged, [](const Term& term) { return term.coefficient == 0; });

  int64_t hint = 0;
  LifetimePointer lifetime;
  for (const Term& term : merged) {
    int64_t product = term.coefficient;
    for (const auto& factor : term.factors) {
      product = checked_multiply(product, factor->hint);
      if (factor->lifetime) lifetime = shorter(lifetime, factor->lifetime);
    }
    hint = checked_add(hint, product);
  }
  if (merged.empty() || merged.front().factors.empty()) return hint;
  return Access::make<Dim>(
      hint, std::make_shared<const Polynomial>(Polynomial{std::move(merged), std::move(lifetime)}));
}

}  // namespace

bool has_expired(const Polynomial& expression) {
  return expression.lifetime && expression.lifetime->has_ended.load(std::memory_order_relaxed);
}

int64_t constant_term(const Dim& dim) {
  const std::vector<Term> terms = terms_of(dim);
  return !terms.empty() && terms.back().factors.empty() ? terms.back().coefficient : 0;
}

std::strong_ordering compare_forms(const Dim& a, const Dim& b) {
  const auto& left = Access::state(a).expression;
  const auto& right = Access::state(b).expression;
  const bool first = a.is_symbolic(), second = b.is_symbolic();
  if (!first && !second) return hint(a) <=> hint(b);
  if (left == right || !first || !second) return first <=> second;
  return std::lexicographical_compare_three_way(
      left->terms.begin(), left->terms.end(), right->terms.begin(), right->terms.end(),
      [](const Term& x, const Term& y) {
        const auto products = compare_products(x, y);
        return products != 0 ? products : x.coefficient <=> y.coefficient;
      });
}

Dim to_dim(Factor factor) {
  return normalise({{1, {std::make_shared<const Factor>(std::move(factor))}}});
}

Dim divide_polynomials(const Dim& a, const Dim& b) {
  const int64_t value = floor_divide_sizes(hint(a), hint(b));
  if (is(b, 0) || (!a.is_symbolic() && !b.is_symbolic())) return value;
  if (std::optional<Dim> exact = divide_exactly(a, b)) return *exact;
  std::string form;
  for (const Dim* side : {&a, &b}) {
    form += '/';
    for (const Term& term : terms_of(*side)) {
      form += '+' + std::to_string(term.coefficient);
      for (const auto& factor : term.factors)
        form += '*' + std::to_string(factor->symbol) + factor->form;
    }
  }
  return to_dim({.numerator = a,
                 .denominator = b,
                 .hint = value,
                 .form = fingerprint(form),
                 .lifetime = shorter(lifetime_of(a), lifetime_of(b))});
}

Dim add_polynomials(const Dim& a, const Dim& b) {
  if (is(a, 0) || is(b, 0)) return is(a, 0) ? b : a;
  std::vector<Term> terms = terms_of(a);
  std::ranges::move(terms_of(b), std::back_inserter(terms));
  return normalise(std::move(terms));
}

Dim multiply_polynomials(const Dim& a, const Dim& b) {
  if (is(a, 1) || is(b, 1)) return is(a, 1) ? b : a;
  std::vector<Term> terms;
  const std::vector<Term> right = terms_of(b);
  for (const Term& x : terms_of(a)) {
    for (const Term& y : right) {
      Term product{checked_multiply(x.coefficient, y.coefficient), {}};
      std::ranges::merge(x.factors, y.factors, std::back_inserter(product.factors), factor_before);
      terms.push_back(std::move(product));
    }
  }
  return normalise(std::move(terms));
}

std::optional<Dim> divide_exactly(const Dim& a, const Dim& b) {
  if (is(b, 0)) return std::nullopt;
  if (is(b, -1)) return -a;
  if (!a.is_symbolic() && !b.is_symbolic()) {
    return hint(a) % hint(b) == 0 ? std::optional<Dim>(hint(a) / hint(b)) : std::nullopt;
  }
  const Term divisor = terms_of(b).front();
  Dim quotient = 0;
  for (Dim rest = a; !is(rest, 0);) {
    const Term leading = terms_of(rest).front();
    if (leading.coefficient % divisor.coefficient != 0 ||
        !std::ranges::includes(leading.factors, divisor.factors, factor_before)) {
      return std::nullopt;
    }
    Term term{leading.coefficient / divisor.coefficient, {}};
    std::ranges::set_difference(leading.factors, divisor.factors, std::back_inserter(term.factors),
                                factor_before);
    const Dim part = normalise({std::move(term)});
    quotient = quotient + part;
    rest = rest - part * b;
  }
  return quotient;
}

}  // namespace gradfuse::detail
