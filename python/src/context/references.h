#pragma once

#include <list>

#include "bindings.h"

namespace gradfuse::python {

/// The Python objects that the library holds on behalf of one owner, such as the backend and the
/// opaque functions of a compiled function. The owner shows all of them to the collector.
///
/// A tape may hold some of them too, which the collector must not take for garbage. So when the
/// collector finalises the owner, that stops showing them and drops its own. Any that are left then
/// count as held from outside, and live on.
class References {
 public:
  /// These need the GIL.
  Shared share(nb::handle object) const;
  /// Takes over the objects that a structure names.
  void adopt(tree::Structure& structure) const;
  int traverse(visitproc visit, void* arg) const;

 private:
  std::shared_ptr<std::list<nb::object>> objects_ = std::make_shared<std::list<nb::object>>();
};

/// The type slots of an `Owner` whose optional member `held` has all that it keeps, and whose
/// member `references` lists the Python objects in that.
template <class Owner>
const PyType_Slot* slots_for_references() {
  constexpr auto traverse = +[](PyObject* self, visitproc visit, void* arg) {
    Py_VISIT(Py_TYPE(self));
    const Owner* owner = nb::inst_ptr<Owner>(self);
    return nb::inst_ready(self) && owner->held ? owner->references.traverse(visit, arg) : 0;
  };
  constexpr auto finalize = +[](PyObject* self) {
    if (nb::inst_ready(self)) std::exchange(nb::inst_ptr<Owner>(self)->held, std::nullopt);
  };
  static const std::array<PyType_Slot, 3> slots = {
      {{Py_tp_traverse, reinterpret_cast<void*>(traverse)},
       {Py_tp_finalize, reinterpret_cast<void*>(finalize)},
       {}}};
  return slots.data();
}

/// Those of the innermost compiled function whose body this thread is in, or null.
inline constinit thread_local const References* references_of_body = nullptr;

}  // namespace gradfuse::python
