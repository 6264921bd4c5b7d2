#include "closure_guards.h"

namespace gradfuse::python {
namespace {

constexpr size_t most_recent = 8;

}  // namespace

ClosureGuards::ClosureGuards(const nb::list& places) {
  for (const nb::handle place : places) {
    places_.push_back({nb::cast<std::string>(place[0]), place[1],
                       nb::len(place) > 2 ? nb::object(place[2]) : nb::object()});
  }
}

ClosureGuards::Value ClosureGuards::value_of(Place& place, nb::handle object) {
  if (!object.is_valid()) return Identity{0};
  if (PyBool_Check(object.ptr())) return object.is(Py_True);
  if (int64_t whole = 0; PyLong_CheckExact(object.ptr()) && nb::try_cast(object, whole))
    return whole;
  if (PyFloat_Check(object.ptr())) return nb::cast<double>(object);
  if (std::string text; PyUnicode_CheckExact(object.ptr()) && nb::try_cast(object, text))
    return text;
  for (const auto& [known, number] : place.recent) {
    if (known.is(object)) return Identity{number};
  }
  const int64_t number = place.recent.empty() ? 1 : place.recent.front().second + 1;
  place.recent.emplace_front(nb::borrow(object), number);
  if (place.recent.size() > most_recent) {
    // Freeing it may run any code, so that waits until the list is whole.
    const nb::object oldest = std::move(place.recent.back().first);
    place.recent.pop_back();
  }
  return Identity{number};
}

ClosureGuards::Snapshot ClosureGuards::look() {
  Snapshot values;
  for (Place& place : places_) {
    PyObject* holder = place.holder.ptr();
    values.push_back(value_of(place, PyCell_Check(holder)
                                         ? PyCell_GET(holder)
                                         : PyDict_GetItem(holder, place.key.ptr())));
  }
  return values;
}

void ClosureGuards::write(const Snapshot& values, detail::TreeWriter& writer) const {
  for (size_t i = 0; i < values.size(); ++i) {
    writer.enter(places_[i].name);
    const auto write_value = [&]<class T>(const T& value) {
      if constexpr (std::is_same_v<T, Identity>) {
        writer.identity(value.number);
      } else if constexpr (std::is_same_v<T, std::string>) {
        writer.text(value);
      } else {
        writer.number(value);
      }
    };
    writer.text(std::array{"object", "bool", "int", "float", "str"}[values[i].index()]);
    std::visit(write_value, values[i]);
    writer.leave();
  }
}

const PyType_Slot* ClosureGuards::slots_for_the_collector() {
  constexpr auto traverse = +[](PyObject* self, visitproc visit, void* arg) {
    Py_VISIT(Py_TYPE(self));
    if (!nb::inst_ready(self)) return 0;
    for (const Place& place : nb::inst_ptr<ClosureGuards>(self)->places_) {
      Py_VISIT(place.holder.ptr());
      for (const auto& known : place.recent) Py_VISIT(known.first.ptr());
    }
    return 0;
  };
  constexpr auto clear = +[](PyObject* self) {
    const std::vector<Place> dropped = std::move(nb::inst_ptr<ClosureGuards>(self)->places_);
    return 0;
  };
  static const std::array<PyType_Slot, 3> slots = {
      {{Py_tp_traverse, reinterpret_cast<void*>(traverse)},
       {Py_tp_clear, reinterpret_cast<void*>(clear)},
       {}}};
  return slots.data();
}

}  // namespace gradfuse::python
