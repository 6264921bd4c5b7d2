#pragma once

#include "runtime/capture/capture.h"
#include "runtime/opaque/call_log.h"
#include "runtime/variables.h"

namespace gradfuse::detail {

// The scopes that set several parts of the `ThreadState` aside at once.

/// Makes another level the current one, and its capture too.
class AtLevel {
 public:
  explicit AtLevel(Level& level)
      : level_(&level), capture_(level.transparent ? nullptr : level.capture) {}

 private:
  ScopedState<&ThreadState::level> level_;
  ScopedState<&ThreadState::capture> capture_;
};

/// While it exists, operations run eagerly, and no capture or tape from before sees them.
class Isolation {
  Level level_{.outer = &current_level()};
  AtLevel at_level_{level_};
  AnonymousScope anonymous_;
};

/// An isolated call that leaves no trace: every variable that it assigns gets its old value back.
class DryRun {
  Isolation isolation_;
  OpaqueCallLog call_log_;
  UndoLog undo_log_{UndoLog::Undo::Always};
};

}  // namespace gradfuse::detail
