#pragma once

#include <gradfuse/detail/function_ref.h>

#include <cstdint>
#include <string_view>

#include "core/thread_state.h"

namespace gradfuse::detail {

/// What code does with the variable, generator or tensor that has some id.
enum class Use : uint8_t { Read, Assign, Draw, Compute };

/// Reports which variables, generators and tensors an opaque function uses to the compiled calls
/// around it. A graph reads its variables before it starts and assigns them at its end, so a call
/// has to refuse uses that would conflict with that. Each running call opens a scope, and so does
/// each user's function that it runs.
class UseScope {
 public:
  /// Gets the kind of use, the id of what was used, and the name of the function that used it. It
  /// may raise.
  using Listener = FunctionRef<void(Use, uint64_t, std::string_view)>;

  /// The scope of a user's function has a name, and that of a call has none. Only uses inside a
  /// named scope are reported.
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
