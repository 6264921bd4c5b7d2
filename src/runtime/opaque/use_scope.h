#pragma once

#include <gradfuse/detail/function_ref.h>

#include <cstdint>
#include <string_view>

#include "core/thread_state.h"

namespace gradfuse::detail {

/// What code does with the variable, generator or tensor that has some id.
enum class Use : uint8_t { Read, Assign, Draw, Compute };

/// A running call, or a user's function that such a call runs. It hears what the user's functions
/// inside it use, since a graph has read its variables before it starts and assigns them at its
/// end.
class UseScope {
 public:
  /// It also takes the name of the function that made the use, and may raise.
  using Listener = FunctionRef<void(Use, uint64_t, std::string_view)>;

  /// A user's function has a name, and a call has none.
  explicit UseScope(const Listener* listener, std::string_view name = {})
      : listener_(listener), name_(name) {}

  static void note(Use use, uint64_t id) {
    std::string_view by;
    for (const UseScope* each = thread_state.use_scope; each; each = each->scope_.before()) {
      if (by.empty()) by = each->name_;
      if (each->listener_ && !by.empty()) (*each->listener_)(use, id, by);
    }
  }

 private:
  const Listener* listener_;
  std::string_view name_;
  ScopedState<&ThreadState::use_scope> scope_{this};
};

}  // namespace gradfuse::detail
