// Symbolic sizes and reals, which Python code takes for an `int` and a `float`.
//
// Neither is a subclass of those, since C code would then read its value and record no guard. An
// operation that has a symbolic form keeps it. Any other is done by Python on the specialised
// value.

#include <functional>

#include "bindings.h"
#include "core/sizes/symbolic.h"
#include "core/sizes/symbolic_real.h"

namespace gradfuse::python {
namespace {

using detail::RealOperation;

/// Higher powers may overflow, which Python handles in ways that a graph does not.
constexpr int64_t highest_symbolic_power = 8;
constexpr int64_t longest_symbolic_shift = 31;

/// An operand that has a symbolic form. `size` is set for an integer.
struct ExactNumber {
  std::optional<Dim> size;
  SymbolicReal real;

  /// The value, if it is a plain integer from 0 to `most`.
  std::optional<int64_t> count_up_to(int64_t most) const {
    if (!size || size->is_symbolic() || *size < 0 || *size > most) return std::nullopt;
    return size->specialize();
  }

  /// Python raises on a division by zero, so a symbolic divisor must not be one.
  bool is_known_nonzero() const {
    if (size) return detail::is_symbol(*size) || *size != 0;
    return real.is_symbolic() ? detail::is_known_positive(real) : real != 0;
  }
};

/// Subclasses, such as NumPy's `float64`, have arithmetic of their own.
std::optional<ExactNumber> to_exact(nb::handle object) {
  if (nb::isinstance<SymbolicReal>(object))
    return ExactNumber{{}, nb::cast<const SymbolicReal&>(object)};
  if (PyFloat_CheckExact(object.ptr()))
    return ExactNumber{{}, SymbolicReal(nb::cast<double>(object))};
  if (!PyLong_CheckExact(object.ptr()) && !nb::isinstance<SymbolicSize>(object))
    return std::nullopt;
  const std::optional<Dim> size = to_dim(object);
  return size ? std::optional(ExactNumber{size, SymbolicReal(*size)}) : std::nullopt;
}

/// The symbolic form of an operator. It gives an invalid object if it has none for these operands.
using SymbolicRule = nb::object (*)(const ExactNumber&, const ExactNumber&);

nb::object no_form(const ExactNumber&, const ExactNumber&) { return {}; }

template <class Operation>
nb::object ring_form(const ExactNumber& a, const ExactNumber& b) {
  return a.size && b.size ? from_dim(Operation()(*a.size, *b.size))
                          : from_real(Operation()(a.real, b.real));
}

nb::object quotient_form(const ExactNumber& a, const ExactNumber& b) {
  return b.is_known_nonzero() ? from_real(a.real / b.real) : nb::object();
}

template <class Operation>
nb::object whole_division_form(const ExactNumber& a, const ExactNumber& b) {
  if (!a.size || !b.size || !b.is_known_nonzero()) return {};
  return from_dim(Operation()(*a.size, *b.size));
}

nb::object divmod_form(const ExactNumber& a, const ExactNumber& b) {
  const nb::object quotient = whole_division_form<std::divides<>>(a, b);
  if (!quotient.is_valid()) return {};
  return nb::make_tuple(quotient, whole_division_form<std::modulus<>>(a, b));
}

template <class Operation>
nb::object shift_form(const ExactNumber& a, const ExactNumber& b) {
  const std::optional<int64_t> bits = b.count_up_to(longest_symbolic_shift);
  return a.size && bits ? from_dim(Operation()(*a.size, Dim(int64_t{1} << *bits))) : nb::object();
}

nb::object power_form(const ExactNumber& a, const ExactNumber& b) {
  if (b.real.is_symbolic() || !(std::abs(b.real.specialize()) <= highest_symbolic_power)) return {};
  if (const std::optional<int64_t> count = b.count_up_to(highest_symbolic_power); count && a.size) {
    Dim power = 1;
    for (int64_t i = 0; i < *count; ++i) power *= *a.size;
    return from_dim(power);
  }
  if (!detail::is_known_positive(a.real)) return {};
  return from_real(detail::combine_reals(RealOperation::Power, a.real, b.real));
}

template <class Relation>
nb::object comparison_form(const ExactNumber& a, const ExactNumber& b) {
  return a.size && b.size ? nb::bool_(Relation()(*a.size, *b.size)) : nb::object();
}

/// Applies the operator that Python's `function` stands for.
nb::object apply_operator(SymbolicRule rule, nb::handle function, nb::handle a, nb::handle b) {
  for (const nb::handle operand : {a, b}) {
    // A tensor's own operator keeps the number symbolic, and a list's `*=` works in place.
    if (nb::isinstance<Tensor>(operand) || nb::isinstance<Variable>(operand) ||
        PyList_CheckExact(operand.ptr()))
      return nb::borrow(Py_NotImplemented);
  }
  const std::optional<ExactNumber> left = to_exact(a);
  const std::optional<ExactNumber> right = to_exact(b);
  try {
    if (nb::object result = left && right ? rule(*left, *right) : nb::object(); result.is_valid())
      return result;
  } catch (const ShapeError&) {  // NOLINT(bugprone-empty-catch)
    // The result does not fit in 64 bits, but it does in an `int`.
  }
  return function(specialized(a), specialized(b));
}

nb::object builtin(const char* name) { return nb::module_::import_("builtins").attr(name); }

nb::object operator_function(const std::string& name) {
  if (name == "divmod") return builtin("divmod");
  return nb::module_::import_("operator").attr(("__" + name + "__").c_str());
}

/// Runs the body of a C slot, which has to report an error through Python and not by throwing.
template <class Body>
PyObject* as_slot(const Body& body) noexcept {
  try {
    return body().release().ptr();
  } catch (nb::python_error& error) {
    error.restore();
  } catch (const std::exception& error) {
    PyErr_SetString(PyExc_RuntimeError, error.what());
  }
  return nullptr;
}

/// This is a slot, since `pow(2, n, 7)` tries no `__rpow__`.
PyObject* power_slot(PyObject* base, PyObject* exponent, PyObject* modulus) {
  return as_slot([&] {
    if (modulus == Py_None) return apply_operator(power_form, builtin("pow"), base, exponent);
    return builtin("pow")(specialized(base), specialized(exponent), specialized(modulus));
  });
}

/// `isinstance` believes `__class__`. Each attribute that is not bound here is the plain value's.
template <PyTypeObject* Plain>
PyObject* attribute_slot(PyObject* self, PyObject* name) {
  auto* plain = reinterpret_cast<PyObject*>(Plain);
  if (PyUnicode_CompareWithASCIIString(name, "__class__") == 0) return Py_NewRef(plain);
  PyObject* found = PyObject_GenericGetAttr(self, name);
  if (found || !PyErr_ExceptionMatches(PyExc_AttributeError)) return found;
  return as_slot([&] {
    nb::python_error missing;
    if (!nb::cast<bool>(nb::handle(plain).attr("__dict__").attr("__contains__")(nb::handle(name))))
      throw std::move(missing);
    return nb::getattr(specialized(self), name);
  });
}

/// Specialises the numbers in the lists, tuples and dicts that hold a NumPy function's arguments.
nb::object all_specialized(nb::handle object) {
  if (PyDict_CheckExact(object.ptr())) {
    nb::dict entries;
    for (const auto& [key, value] : nb::borrow<nb::dict>(object))
      entries[key] = all_specialized(value);
    return entries;
  }
  if (!PyList_Check(object.ptr()) && !PyTuple_Check(object.ptr())) return specialized(object);
  nb::list items;
  for (const nb::handle item : object) items.append(all_specialized(item));
  return PyList_Check(object.ptr()) ? nb::object(items) : nb::tuple(items);
}

/// NumPy gets a plain number and not an array of one, since the two promote differently.
template <class Symbolic>
void bind_numpy_protocols(nb::class_<Symbolic>& type) {
  type.def("__array__", [](nb::handle self, const nb::args& args, const nb::kwargs& options) {
    const nb::object array = nb::module_::import_("numpy").attr("asarray")(specialized(self));
    return array.attr("__array__")(*args, **options);
  });
  type.def("__array_ufunc__", [](nb::handle, nb::handle ufunc, const nb::str& method,
                                 const nb::args& inputs, const nb::kwargs& options) {
    return nb::getattr(ufunc, method)(*all_specialized(inputs), **all_specialized(options));
  });
  type.def("__array_function__", [](nb::handle, nb::handle function, nb::handle /*types*/,
                                    nb::handle inputs, nb::handle options) {
    return function(*all_specialized(inputs), **all_specialized(options));
  });
}

template <class Symbolic>
void bind_operator(nb::class_<Symbolic>& type, const std::string& name, SymbolicRule rule,
                   bool reflects = true) {
  const auto apply = [=](nb::handle a, nb::handle b) {
    return AnyObject(apply_operator(rule, operator_function(name), a, b));
  };
  type.def(("__" + name + "__").c_str(), apply, "other"_a.none());
  if (!reflects) return;
  type.def(("__r" + name + "__").c_str(), [=](nb::handle b, nb::handle a) { return apply(a, b); },
           "other"_a.none());
}

/// Binds a method that calls the plain value's.
template <class Symbolic>
void bind_specializing(nb::class_<Symbolic>& type, const char* name) {
  type.def(name, [=](nb::handle self, const nb::args& arguments) {
    return AnyObject(specialized(self).attr(name)(*arguments));
  });
}

/// Binds what an `int` and a `float` have in common.
template <class Symbolic, PyTypeObject* Plain>
nb::class_<Symbolic> bind_number(nb::module_& module, const char* name, const char* doc) {
  const std::array<PyType_Slot, 3> slots = {
      {{Py_tp_getattro, reinterpret_cast<void*>(attribute_slot<Plain>)},
       {Py_nb_power, reinterpret_cast<void*>(power_slot)},
       {0, nullptr}}};
  nb::class_<Symbolic> type(module, name, doc, nb::type_slots(slots.data()));
  bind_operator(type, "add", ring_form<std::plus<>>);
  bind_operator(type, "sub", ring_form<std::minus<>>);
  bind_operator(type, "mul", ring_form<std::multiplies<>>);
  bind_operator(type, "truediv", quotient_form);
  bind_operator(type, "floordiv", whole_division_form<std::divides<>>);
  bind_operator(type, "mod", whole_division_form<std::modulus<>>);
  bind_operator(type, "divmod", divmod_form);
  for (const auto& [relation, rule] :
       {std::pair<const char*, SymbolicRule>("eq", comparison_form<std::equal_to<>>),
        {"ne", comparison_form<std::not_equal_to<>>},
        {"lt", comparison_form<std::less<>>},
        {"le", comparison_form<std::less_equal<>>},
        {"gt", comparison_form<std::greater<>>},
        {"ge", comparison_form<std::greater_equal<>>}})
    bind_operator(type, relation, rule, /*reflects=*/false);
  for (const char* method :
       {"__int__", "__float__", "__hash__", "__format__", "__str__", "__repr__", "__round__"})
    bind_specializing(type, method);
  type.def("__pos__", [](nb::handle self) { return nb::borrow(self); });
  type.def("__copy__", [](nb::handle self) { return nb::borrow(self); });
  type.def("__deepcopy__", [](nb::handle self, nb::handle /*memo*/) { return nb::borrow(self); });
  type.def("__reduce__", [](nb::handle self) {
    const nb::object value = specialized(self);
    return AnyObject(nb::make_tuple(value.type(), nb::make_tuple(value)));
  });
  bind_numpy_protocols(type);
  return type;
}

void bind_size(nb::module_& module) {
  nb::class_<SymbolicSize> type = bind_number<SymbolicSize, &PyLong_Type>(
      module, "SymbolicSize",
      "A size inside a function that is compiled for varying sizes. It acts as an int.");
  bind_operator(type, "lshift", shift_form<std::multiplies<>>);
  bind_operator(type, "rshift", shift_form<std::divides<>>);
  for (const char* name : {"and", "or", "xor"}) bind_operator(type, name, no_form);
  bind_specializing(type, "__index__");
  using Self = const SymbolicSize&;
  for (const char* name : {"__trunc__", "__floor__", "__ceil__"})
    type.def(name, [](Self self) { return self.size; });
  type.def("__neg__", [](Self self) { return -self.size; });
  type.def("__invert__", [](Self self) { return -self.size - 1; });
  type.def("__abs__", [](Self self) { return self.size < 0 ? -self.size : self.size; });
  type.def("__bool__", [](Self self) { return self.size != 0; });
}

void bind_real(nb::module_& module) {
  nb::class_<SymbolicReal> type = bind_number<SymbolicReal, &PyFloat_Type>(
      module, "SymbolicReal",
      "A real number that is computed from symbolic sizes, such as 1 / n. It acts as a float.");
  for (const char* name : {"__trunc__", "__floor__", "__ceil__", "__abs__", "__bool__"})
    bind_specializing(type, name);
  type.def("__neg__", [](const SymbolicReal& self) { return -self; });
}

}  // namespace

void bind_symbolic_numbers(nb::module_& module) {
  bind_size(module);
  bind_real(module);
}

}  // namespace gradfuse::python
