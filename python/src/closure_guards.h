#pragma once

#include <deque>
#include <variant>

#include "bindings.h"

namespace gradfuse::python {

/// What a function reads from its closure and its globals: numbers and strings by value, and others
/// by identity.
class ClosureGuards {
 public:
  /// An object has a number that no other object of its place has had.
  struct Identity {
    int64_t number;
  };
  using Value = std::variant<Identity, bool, int64_t, double, std::string>;
  using Snapshot = detail::SmallVector<Value, 8>;

  /// Each place is a tuple of its name in messages, and then a cell, or a dict and a key.
  explicit ClosureGuards(const nb::list& places);

  /// It needs the GIL, and `write` does not.
  Snapshot look();
  void write(const Snapshot& values, detail::TreeWriter& writer) const;

  /// The places refer to the function's module, which may refer to the compiled function.
  static const PyType_Slot* slots_for_the_collector();

 private:
  struct Place {
    std::string name;
    nb::object holder, key;
    /// The objects that it has held lately. They are kept, so that no other takes their addresses.
    std::deque<std::pair<nb::object, int64_t>> recent = {};
  };

  static Value value_of(Place& place, nb::handle object);

  std::vector<Place> places_;
};

}  // namespace gradfuse::python
