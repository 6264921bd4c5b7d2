#pragma once

#include <gradfuse/detail/access.h>
#include <gradfuse/detail/small_vector.h>

#include <compare>
#include <concepts>
#include <cstdint>
#include <iosfwd>
#include <memory>
#include <string>
#include <vector>

namespace gradfuse {

class Dim;

namespace detail {

struct Polynomial;

template <class T>
concept Integer = std::integral<T> && !std::same_as<T, bool>;

template <class A, class B>
concept SizeAndReal = (std::same_as<A, Dim> && std::floating_point<B>) ||
                      (std::floating_point<A> && std::same_as<B, Dim>);

}  // namespace detail

/// A size: an integer or, inside a function compiled for varying sizes, an expression in them.
///
/// Arithmetic stays symbolic. Comparing a symbolic size, or specialising it, records a guard: the
/// compiled code is then reused only for sizes that give the same answer.
class GRADFUSE_API Dim {
 public:
  Dim() = default;
  template <detail::Integer T>
  Dim(T value) : state_{static_cast<int64_t>(value), nullptr} {}

  bool is_symbolic() const { return state_.expression != nullptr; }

  /// The size as a plain integer.
  int64_t specialize() const;
  template <class T>
    requires detail::Integer<T> || std::floating_point<T>
  explicit operator T() const {
    return static_cast<T>(specialize());
  }

 private:
  friend detail::Access;
  Dim(detail::Access, int64_t value, std::shared_ptr<const detail::Polynomial> expression)
      : state_{value, std::move(expression)} {}

  struct {
    int64_t value = 0;  // For an expression: its value in the call that was captured.
    std::shared_ptr<const detail::Polynomial> expression;
  } state_;
};

GRADFUSE_API Dim operator+(const Dim& a, const Dim& b);
GRADFUSE_API Dim operator-(const Dim& a, const Dim& b);
GRADFUSE_API Dim operator-(const Dim& a);
GRADFUSE_API Dim operator*(const Dim& a, const Dim& b);
/// Division that rounds down.
GRADFUSE_API Dim operator/(const Dim& a, const Dim& b);
GRADFUSE_API Dim operator%(const Dim& a, const Dim& b);

inline Dim& operator+=(Dim& a, const Dim& b) { return a = a + b; }
inline Dim& operator-=(Dim& a, const Dim& b) { return a = a - b; }
inline Dim& operator*=(Dim& a, const Dim& b) { return a = a * b; }
inline Dim& operator/=(Dim& a, const Dim& b) { return a = a / b; }

/// With a floating-point number, a size is specialised and the result is a plain number.
template <class A, class B>
  requires detail::SizeAndReal<A, B>
double operator+(const A& a, const B& b) {
  return static_cast<double>(a) + static_cast<double>(b);
}
template <class A, class B>
  requires detail::SizeAndReal<A, B>
double operator-(const A& a, const B& b) {
  return static_cast<double>(a) - static_cast<double>(b);
}
template <class A, class B>
  requires detail::SizeAndReal<A, B>
double operator*(const A& a, const B& b) {
  return static_cast<double>(a) * static_cast<double>(b);
}
template <class A, class B>
  requires detail::SizeAndReal<A, B>
double operator/(const A& a, const B& b) {
  return static_cast<double>(a) / static_cast<double>(b);
}
std::partial_ordering operator<=>(const Dim& a, std::floating_point auto b) {
  return static_cast<double>(a) <=> b;
}
bool operator==(const Dim& a, std::floating_point auto b) { return static_cast<double>(a) == b; }

GRADFUSE_API bool operator==(const Dim& a, const Dim& b);
GRADFUSE_API bool operator<(const Dim& a, const Dim& b);
inline bool operator!=(const Dim& a, const Dim& b) { return !(a == b); }
inline bool operator>(const Dim& a, const Dim& b) { return b < a; }
inline bool operator<=(const Dim& a, const Dim& b) { return !(b < a); }
inline bool operator>=(const Dim& a, const Dim& b) { return !(a < b); }

/// The sizes of a tensor's axes, given as a list or as one number.
struct Shape : detail::SmallVector<Dim, 4> {
  using SmallVector::SmallVector;
  Shape() = default;
  Shape(const Dim& size) { push_back(size); }
  template <detail::Integer T>
  Shape(T size) : Shape(Dim(size)) {}
  template <detail::Integer T>
  Shape(const std::vector<T>& sizes) : SmallVector(sizes.begin(), sizes.end()) {}
};

/// Axes, given as a list or as one number. Negative ones count from the end.
struct Axes : detail::SmallVector<int64_t, 4> {
  using SmallVector::SmallVector;
  Axes() = default;
  template <detail::Integer T>
  Axes(T axis) {
    push_back(static_cast<int64_t>(axis));
  }
  template <detail::Integer T>
  Axes(const std::vector<T>& axes) : SmallVector(axes.begin(), axes.end()) {}
};

GRADFUSE_API std::string to_string(const Dim& dim);
GRADFUSE_API std::string to_string(const Shape& shape);
GRADFUSE_API std::ostream& operator<<(std::ostream& stream, const Dim& dim);
GRADFUSE_API std::ostream& operator<<(std::ostream& stream, const Shape& shape);

}  // namespace gradfuse
