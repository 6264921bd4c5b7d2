#pragma once

#include <nanobind/stl/shared_ptr.h>

#include <array>

#include "bindings.h"

/// Python frees a cycle only if each object in it shows the collector what it refers to.
namespace gradfuse::python {

/// Shows the collector the Python object that a pointer was made from, if there is one.
template <class T>
int visit_owner(const std::shared_ptr<T>& pointer, visitproc visit, void* arg) {
  if (const auto* deleter = std::get_deleter<nb::detail::py_deleter>(pointer)) Py_VISIT(deleter->o);
  return 0;
}

/// For `nb::class_<T>`. `Visit` shows the Python objects that a `T` refers to, and `Clear`, unless
/// it is null, drops them. An object that the library shares with Python is left alone, since it
/// stays in use when Python no longer reaches it.
template <class T, int (*Visit)(const T&, visitproc, void*), void (*Clear)(T&) = nullptr>
nb::type_slots collected() {
  static constexpr auto is_owned = [](PyObject* self) {
    const auto [ready, destructs] = nb::inst_state(self);
    return ready && destructs;
  };
  static constexpr auto traverse = [](PyObject* self, visitproc visit, void* arg) {
    Py_VISIT(Py_TYPE(self));
    return is_owned(self) ? Visit(*nb::inst_ptr<T>(self), visit, arg) : 0;
  };
  static constexpr auto clear = [](PyObject* self) {
    if (void (*const drop)(T&) = Clear; drop && is_owned(self)) drop(*nb::inst_ptr<T>(self));
    return 0;
  };
  static const std::array<PyType_Slot, 3> slots = {
      {{Py_tp_traverse, reinterpret_cast<void*>(+traverse)},
       {Py_tp_clear, reinterpret_cast<void*>(+clear)},
       {}}};
  return {slots.data()};
}

}  // namespace gradfuse::python
