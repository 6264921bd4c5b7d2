#pragma once

#include <gradfuse/tensor.h>
#include <gradfuse/variable.h>

#include <concepts>
#include <variant>

namespace gradfuse {

namespace detail {

/// A plain number. The order of the alternatives is the order of their kinds in promotion.
using Number = std::variant<bool, int64_t, double>;

template <class T>
  requires std::is_arithmetic_v<T>
Number to_number(T value) {
  if constexpr (std::same_as<T, bool>) {
    return value;
  } else if constexpr (std::integral<T>) {
    return static_cast<int64_t>(value);
  } else {
    return static_cast<double>(value);
  }
}

}  // namespace detail

/// What operations take: a tensor, a variable, a number or a size, and the place where it was
/// written, which errors report. Use it as a parameter type only, since it borrows its tensor.
class GRADFUSE_API Operand {
 public:
  Operand(const Tensor& tensor, detail::Location where = detail::Location::current())
      : state_{&tensor, where} {}
  Operand(const Variable& variable, detail::Location where = detail::Location::current())
      : state_{variable.value(), where} {}
  Operand(const Dim& size, detail::Location where = detail::Location::current())
      : state_{size, where} {}
  template <class T>
    requires std::is_arithmetic_v<T>
  Operand(T number, detail::Location where = detail::Location::current())
      : state_{detail::to_number(number), where} {}

  /// As a tensor. A number gives a 0-d `bool_`, `int64` or `float32` one.
  Tensor tensor() const;

 private:
  friend detail::Access;

  struct {
    std::variant<const Tensor*, Tensor, detail::Number, Dim> value;
    detail::Location where;
  } state_;
};

}  // namespace gradfuse
