#include "casters.h"

namespace gradfuse::python {

namespace nb = nanobind;

namespace {

/// NumPy's scalars are no subclasses of Python's, but each can give one.
nb::object plain_number(nb::handle object) {
  const bool scalar = nb::hasattr(object, "__array_interface__") && !nb::hasattr(object, "__len__");
  nb::object item =
      nb::steal(scalar ? PyObject_CallMethod(object.ptr(), "item", nullptr) : nullptr);
  PyErr_Clear();
  return item;
}

}  // namespace

AnyOperand::operator Operand() const {
  return std::visit(
      []<class T>(const T& held) {
        if constexpr (std::is_pointer_v<T>) {
          return Operand(*held, detail::Location());
        } else {
          return Operand(held, detail::Location());
        }
      },
      value);
}

std::optional<detail::Number> to_number(nb::handle object) noexcept {
  if (PyBool_Check(object.ptr())) return object.is(Py_True);
  if (PyFloat_Check(object.ptr())) return PyFloat_AS_DOUBLE(object.ptr());
  if (int64_t integer = 0; PyLong_Check(object.ptr()) && nb::try_cast(object, integer))
    return integer;
  const nb::object item = plain_number(object);
  return item.is_valid() && !item.type().is(object.type()) ? to_number(item) : std::nullopt;
}

std::optional<Dim> to_dim(nb::handle object) noexcept {
  if (nb::isinstance<SymbolicSize>(object)) return nb::inst_ptr<SymbolicSize>(object)->size;
  const std::optional<detail::Number> number = to_number(object);
  const int64_t* integer = number ? std::get_if<int64_t>(&*number) : nullptr;
  return integer ? std::optional<Dim>(*integer) : std::nullopt;
}

std::optional<AnyOperand> to_operand(nb::handle object) noexcept {
  if (nb::isinstance<Tensor>(object) || nb::isinstance<Variable>(object)) {
    if (!nb::inst_ready(object)) return std::nullopt;
    if (nb::isinstance<Tensor>(object)) return AnyOperand{nb::inst_ptr<Tensor>(object)};
    return AnyOperand{nb::inst_ptr<Variable>(object)};
  }
  if (const std::optional<detail::Number> number = to_number(object)) {
    if (const bool* flag = std::get_if<bool>(&*number)) return AnyOperand{*flag};
    if (const double* real = std::get_if<double>(&*number)) return AnyOperand{*real};
    return AnyOperand{*std::get_if<int64_t>(&*number)};
  }
  const std::optional<Dim> size = to_dim(object);
  return size ? std::optional(AnyOperand{*size}) : std::nullopt;
}

std::optional<Shape> to_shape(nb::handle object) noexcept {
  const bool several = PyTuple_Check(object.ptr()) || PyList_Check(object.ptr());
  Shape shape;
  for (Py_ssize_t i = 0; i < (several ? PySequence_Fast_GET_SIZE(object.ptr()) : 1); ++i) {
    const std::optional<Dim> size =
        to_dim(several ? PySequence_Fast_GET_ITEM(object.ptr(), i) : object);
    if (!size) return std::nullopt;
    shape.push_back(*size);
  }
  return shape;
}

std::optional<Axes> to_axes(nb::handle object) noexcept {
  const std::optional<Shape> shape = object.is_none() ? Shape() : to_shape(object);
  if (!shape) return std::nullopt;
  Axes axes;
  for (const Dim& axis : *shape) axes.push_back(axis.specialize());
  return axes;
}

nb::object from_dim(const Dim& size) {
  return size.is_symbolic() ? nb::cast(SymbolicSize{size}) : nb::int_(size.specialize());
}

nb::object from_shape(const Shape& shape) {
  nb::list sizes;
  for (const Dim& size : shape) sizes.append(from_dim(size));
  return nb::tuple(sizes);
}

}  // namespace gradfuse::python
