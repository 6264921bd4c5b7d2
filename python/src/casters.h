#pragma once

#include <gradfuse/operand.h>
#include <nanobind/nanobind.h>

#include <optional>
#include <variant>

/// How sizes, axes and operands cross between the languages.
namespace gradfuse::python {

/// A size that is not a plain `int`.
struct SymbolicSize {
  Dim size;
};

/// An operand that has not been read yet. It borrows from the Python object.
struct AnyOperand {
  std::variant<const Tensor*, const Variable*, bool, int64_t, double, Dim> value;

  operator Operand() const;
};

/// A `bool`, `int` or `float`, or a NumPy scalar.
std::optional<detail::Number> to_number(nanobind::handle object) noexcept;
std::optional<Dim> to_dim(nanobind::handle object) noexcept;
std::optional<AnyOperand> to_operand(nanobind::handle object) noexcept;
/// One size, or a tuple or list of them.
std::optional<Shape> to_shape(nanobind::handle object) noexcept;
/// As for a shape. `None` is no axes.
std::optional<Axes> to_axes(nanobind::handle object) noexcept;

nanobind::object from_dim(const Dim& size);
nanobind::object from_shape(const Shape& shape);

template <class T>
bool take(std::optional<T> converted, T& value) {
  if (converted) value = std::move(*converted);
  return converted.has_value();
}

}  // namespace gradfuse::python

namespace nanobind::detail {

template <>
struct type_caster<gradfuse::python::AnyOperand> {
  NB_TYPE_CASTER(gradfuse::python::AnyOperand,
                 const_name("gradfuse._core.Tensor | gradfuse._core.Variable | float"))
  bool from_python(handle source, uint32_t, cleanup_list*) noexcept {
    return gradfuse::python::take(gradfuse::python::to_operand(source), value);
  }
};

template <>
struct type_caster<gradfuse::Dim> {
  NB_TYPE_CASTER(gradfuse::Dim, const_name("int"))
  bool from_python(handle source, uint32_t, cleanup_list*) noexcept {
    return gradfuse::python::take(gradfuse::python::to_dim(source), value);
  }
  static handle from_cpp(const gradfuse::Dim& size, rv_policy, cleanup_list*) {
    return gradfuse::python::from_dim(size).release();
  }
};

template <>
struct type_caster<gradfuse::Shape> {
  NB_TYPE_CASTER(gradfuse::Shape, io_name("int | collections.abc.Sequence[int]", "tuple[int, ...]"))
  bool from_python(handle source, uint32_t, cleanup_list*) noexcept {
    return gradfuse::python::take(gradfuse::python::to_shape(source), value);
  }
  static handle from_cpp(const gradfuse::Shape& shape, rv_policy, cleanup_list*) {
    return gradfuse::python::from_shape(shape).release();
  }
};

template <>
struct type_caster<gradfuse::Axes> {
  NB_TYPE_CASTER(gradfuse::Axes, const_name("int | collections.abc.Sequence[int]"))
  bool from_python(handle source, uint32_t, cleanup_list*) noexcept {
    return gradfuse::python::take(gradfuse::python::to_axes(source), value);
  }
};

}  // namespace nanobind::detail
