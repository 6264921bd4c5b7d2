#include <gradfuse/dim.h>

#include <ostream>

#include "core/capture_hooks.h"
#include "core/diagnostics.h"
#include "core/sizes/polynomial.h"
#include "core/sizes/symbolic.h"

namespace gradfuse {

using namespace detail;

namespace {

bool guarded(const Dim& left, Guard::Relation relation, const Dim& right, bool answer) {
  if ((left.is_symbolic() || right.is_symbolic()) && thread_state.capture &&
      (left - right).is_symbolic()) {
    thread_state.capture->add_guard({left, relation, right, answer});
  }
  return answer;
}

struct Spelling {
  static std::string constant(int64_t value) { return std::to_string(value); }
  std::string symbol(const Factor& factor) const {
    return names ? (*names)(to_dim(factor)) : fmt::format("s{}", factor.symbol);
  }
  static std::string add(const std::string& a, const std::string& b) {
    if (a == "0") return b;
    return b.starts_with('-') ? a + " - " + b.substr(1) : a + " + " + b;
  }
  static std::string multiply(const std::string& a, const std::string& b) {
    if (a == "1") return b;
    return a == "-1" ? "-" + b : a + "*" + b;
  }
  static std::string divide(const std::string& a, const std::string& b) {
    return fmt::format("floor({} / {})", group(a), group(b));
  }
  static std::string group(const std::string& text) {
    return text.find_first_of(" *") == std::string::npos ? text : "(" + text + ")";
  }

  const SymbolNames* names = nullptr;
};

}  // namespace

int64_t Dim::specialize() const {
  guarded(*this, Guard::Relation::Equal, state_.value, true);
  return state_.value;
}

Dim operator+(const Dim& a, const Dim& b) {
  if (a.is_symbolic() || b.is_symbolic()) return add_polynomials(a, b);
  return checked_add(hint(a), hint(b));
}

Dim operator*(const Dim& a, const Dim& b) {
  if (a.is_symbolic() || b.is_symbolic()) return multiply_polynomials(a, b);
  return checked_multiply(hint(a), hint(b));
}

Dim operator-(const Dim& a) { return a * -1; }

Dim operator-(const Dim& a, const Dim& b) { return a + -b; }

Dim operator/(const Dim& a, const Dim& b) {
  // Under capture, the comparison keeps the graph from sizes that would divide by zero.
  if (thread_state.capture && !is_symbol(b) ? b == 0 : is(b, 0)) {
    fail<ShapeError>("cannot divide the size {} by zero", a);
  }
  return divide_polynomials(a, b);
}

Dim operator%(const Dim& a, const Dim& b) { return a - a / b * b; }

bool operator==(const Dim& a, const Dim& b) {
  return guarded(a, Guard::Relation::Equal, b, hint(a) == hint(b));
}

bool operator<(const Dim& a, const Dim& b) {
  return guarded(a, Guard::Relation::Less, b, hint(a) < hint(b));
}

std::string to_string(const Dim& dim) {
  Spelling spelling;
  return evaluate_in(spelling, dim);
}

std::string detail::to_string(const Dim& dim, SymbolNames names) {
  Spelling spelling{&names};
  return evaluate_in(spelling, dim);
}

std::string to_string(const Shape& shape) {
  std::string text;
  for (const Dim& size : shape) text += (text.empty() ? "" : ", ") + to_string(size);
  return "[" + text + "]";
}

std::ostream& operator<<(std::ostream& stream, const Dim& dim) { return stream << to_string(dim); }

std::ostream& operator<<(std::ostream& stream, const Shape& shape) {
  return stream << to_string(shape);
}

}  // namespace gradfuse
