#pragma once

#include <gradfuse/phase.h>

#include <optional>

namespace gradfuse::detail {

/// This thread's phase. Reading it here makes no capture depend on it.
inline constinit thread_local Phase thread_phase = Phase::Train;

inline bool is_training(std::optional<bool> given) {
  return given ? *given : current_phase() == Phase::Train;
}

}  // namespace gradfuse::detail
