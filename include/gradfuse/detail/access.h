#pragma once

#include <utility>

/// Marks a symbol that the shared library exports. Everything else is hidden.
#define GRADFUSE_API __attribute__((visibility("default")))

namespace gradfuse::detail {

/// The library's way into its own handle classes, which keep their state private from users.
struct Access {
  template <class Handle>
  static auto& state(Handle& handle) {
    return handle.state_;
  }

  /// What a `tree::Structure` keeps alive.
  template <class Structure>
  static auto& keepers(Structure& structure) {
    return structure.keepers_;
  }

  template <class Handle, class... Parts>
  static Handle make(Parts&&... parts) {
    return Handle(Access{}, std::forward<Parts>(parts)...);
  }
};

}  // namespace gradfuse::detail
