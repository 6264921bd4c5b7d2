#pragma once

#include "runtime/capture.h"

namespace gradfuse::detail {

/// Makes another level the current one for a while.
class AtLevel {
 public:
  explicit AtLevel(Level& level)
      : level_before_(std::exchange(per_thread<Levels>().current, &level)),
        capture_before_(std::exchange(capture_hooks, level.transparent ? nullptr : level.capture)) {
  }
  AtLevel(const AtLevel&) = delete;
  AtLevel& operator=(const AtLevel&) = delete;
  ~AtLevel() {
    per_thread<Levels>().current = level_before_;
    capture_hooks = capture_before_;
  }

 private:
  Level* level_before_;
  CaptureHooks* capture_before_;
};

/// While it exists, operations run eagerly, and no capture or tape from before sees them.
class Isolation {
  Level level_{.outer = &current_level()};
  AtLevel at_level_{level_};
  AnonymousScope anonymous_;
};

}  // namespace gradfuse::detail
