#include "core/sizes/symbolic.h"

#include <algorithm>
#include <atomic>

#include "core/diagnostics.h"
#include "core/sizes/polynomial.h"

namespace gradfuse::detail {
namespace {

const Factor& first_factor(const Dim& dim) {
  return *Access::state(dim).expression->terms.front().factors.front();
}

/// Rebuilds a size, with `replace` choosing what each symbol becomes.
template <class Replace>
Dim rebuild(const Dim& dim, const Replace& replace) {
  struct {
    Dim constant(int64_t value) const { return value; }
    Dim symbol(const Factor& factor) const { return replace(factor); }
    Dim add(const Dim& a, const Dim& b) const { return a + b; }
    Dim multiply(const Dim& a, const Dim& b) const { return a * b; }
    Dim divide(const Dim& a, const Dim& b) const { return divide_polynomials(a, b); }
    const Replace& replace;
  } arithmetic{replace};
  return evaluate_in(arithmetic, dim);
}

}  // namespace

Dim make_symbol(int64_t hint) {
  static constinit std::atomic<uint64_t> last = 0;
  return to_dim({.symbol = ++last, .hint = hint});
}

Dim for_one_call(const Dim& symbol, int64_t value, LifetimePointer lifetime) {
  return to_dim(
      {.symbol = first_factor(symbol).symbol, .hint = value, .lifetime = std::move(lifetime)});
}

Dim lasting(const Dim& dim) {
  if (!dim.is_symbolic()) return hint(dim);
  if (!Access::state(dim).expression->lifetime) return dim;
  return rebuild(dim, [](const Factor& factor) {
    return to_dim({.symbol = factor.symbol, .hint = factor.hint});
  });
}

Shape lasting(const Shape& shape) {
  Shape sizes;
  for (const Dim& size : shape) sizes.push_back(lasting(size));
  return sizes;
}

bool is_symbol(const Dim& dim) {
  if (!dim.is_symbolic()) return false;
  const std::vector<Term>& terms = Access::state(dim).expression->terms;
  return terms.size() == 1 && terms[0].coefficient == 1 && terms[0].factors.size() == 1 &&
         first_factor(dim).symbol != 0;
}

bool same_form(const Dim& a, const Dim& b) { return compare_forms(a, b) == 0; }

bool is_never_negative(const Dim& dim) {
  struct {
    static bool constant(int64_t value) { return value >= 0; }
    static bool symbol(const Factor&) { return true; }
    static bool add(bool a, bool b) { return a && b; }
    static bool multiply(bool a, bool b) { return a && b; }
    static bool divide(bool a, bool b) { return a && b; }
  } signs;
  return evaluate_in(signs, dim);
}

Dim product(std::span<const Dim> sizes) {
  Dim result = 1;
  for (const Dim& size : sizes) result = result * size;
  return result;
}

Shape concrete(const Shape& shape) {
  Shape sizes;
  for (const Dim& size : shape) sizes.push_back(hint(size));
  return sizes;
}

SmallVector<int64_t, 8> hints_of(const Shape& shape) {
  SmallVector<int64_t, 8> values;
  for (const Dim& size : shape) values.push_back(hint(size));
  return values;
}

size_t position_of(const Dim& symbol, const Shape& symbols) {
  const Dim* found = std::ranges::find_if(symbols, [&](const Dim& s) { return same(s, symbol); });
  if (found == symbols.end()) fail("internal error: the size {} is not bound", symbol);
  return static_cast<size_t>(found - symbols.begin());
}

void collect_symbols(const Dim& dim, Shape& symbols) {
  if (!dim.is_symbolic()) return;
  struct {
    static bool constant(int64_t) { return false; }
    static bool add(bool, bool) { return false; }
    static bool multiply(bool, bool) { return false; }
    static bool divide(bool, bool) { return false; }
    bool symbol(const Factor& factor) const {
      const auto is_this = [&](const Dim& s) { return first_factor(s).symbol == factor.symbol; };
      if (std::ranges::none_of(symbols, is_this)) symbols.push_back(to_dim(factor));
      return false;
    }
    Shape& symbols;
  } visitor{symbols};
  evaluate_in(visitor, dim);
}

Substitution::Substitution(const Shape& symbols, const Shape& values) {
  for (size_t i = 0; i < symbols.size(); ++i) bind(symbols[i], values[i]);
}

void Substitution::bind(const Dim& symbol, const Dim& value) {
  bindings_.emplace_back(first_factor(symbol).symbol, value);
}

Dim Substitution::operator()(const Dim& dim) const {
  if (!dim.is_symbolic() || empty()) return dim;
  const auto replace = [&](const Factor& factor) {
    const auto found =
        std::ranges::find(bindings_, factor.symbol, &std::pair<uint64_t, Dim>::first);
    return found == bindings_.end() ? to_dim(factor) : found->second;
  };
  return is_symbol(dim) ? replace(first_factor(dim)) : rebuild(dim, replace);
}

Shape Substitution::operator()(const Shape& shape) const {
  Shape sizes;
  for (const Dim& size : shape) sizes.push_back((*this)(size));
  return sizes;
}

bool Guard::holds(const Substitution& sizes) const {
  const Dim a = sizes(left);
  const Dim b = sizes(right);
  return answer == (relation == Relation::Equal ? a == b : a < b);
}

void add_once(std::vector<Guard>& guards, const Guard& guard) {
  const auto is_it = [&](const Guard& known) {
    return known.relation == guard.relation && same(known.left, guard.left) &&
           same(known.right, guard.right);
  };
  if (std::ranges::none_of(guards, is_it))
    guards.push_back({lasting(guard.left), guard.relation, lasting(guard.right), guard.answer});
}

std::string to_string(const Guard& guard) {
  return to_string(guard, [](const Dim& symbol) { return gradfuse::to_string(symbol); });
}

std::string to_string(const Guard& guard, SymbolNames names) {
  const bool equality = guard.relation == Guard::Relation::Equal;
  const char* if_true = equality ? "==" : "<";
  const char* if_false = equality ? "!=" : ">=";
  return fmt::format("{} {} {}", to_string(guard.left, names), guard.answer ? if_true : if_false,
                     to_string(guard.right, names));
}

void raise_overflow(int64_t a, char operation, int64_t b) {
  fail<ShapeError>("sizes must fit in 64 bits, but got {} {} {}", a, operation, b);
}

int64_t floor_divide_sizes(int64_t a, int64_t b) {
  if (b == 0 || b == -1) return checked_multiply(a, b);
  return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
}

}  // namespace gradfuse::detail
