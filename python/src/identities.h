#pragma once

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "bindings.h"

namespace gradfuse::python {

/// How a function's code has been seen to depend on which objects its arguments are.
struct IdentityUses {
  /// The modules, dataclasses and variables that it reaches by a name. It could compare an argument
  /// with one of those, so such an argument is not copied. That is right for any object, so it does
  /// no harm if an address is used again.
  std::unordered_set<const PyObject*> named;
  /// Whether it has `is` or `id`. Otherwise a leaf that is passed twice needs no capture of its
  /// own.
  bool compares = false;
};

/// Numbers the objects among a call's arguments that `is` can tell apart: tensors, variables,
/// modules and dataclasses. A body gets copies of them, so one that occurs twice must get one copy.
class Identities {
 public:
  explicit Identities(const IdentityUses& uses) : uses_(uses) {}

  bool is_named(nb::handle object) const {
    return !uses_.named.empty() && uses_.named.contains(object.ptr());
  }

  /// The object's number if it has occurred before. Otherwise it gets the next one.
  std::optional<size_t> note(nb::handle object) {
    const size_t count = objects_.size();
    const auto first = std::span(objects_).first(std::min(count, most_searched));
    size_t number = static_cast<size_t>(std::ranges::find(first, object.ptr()) - first.begin());
    if (number == most_searched) number = later_.try_emplace(object.ptr(), count).first->second;
    if (number < count) return number;
    objects_.push_back(object.ptr());
    return std::nullopt;
  }

  std::optional<size_t> note_leaf(nb::handle object) {
    if (uses_.compares) return note(object);
    objects_.push_back(object.ptr());
    return std::nullopt;
  }

  std::span<PyObject* const> objects() const { return objects_; }

 private:
  static constexpr size_t most_searched = 64;

  const IdentityUses& uses_;
  detail::SmallVector<PyObject*, 8> objects_;
  std::unordered_map<const PyObject*, size_t> later_;
};

/// What a body gets for each of those objects, by its number.
struct Counterparts {
  /// An entry that is set beforehand takes the place of a copy.
  std::vector<nb::object> objects;
  size_t count = 0;
};

}  // namespace gradfuse::python
