#pragma once

#include <gradfuse/phase.h>

#include <optional>

namespace gradfuse::detail {

inline bool is_training(std::optional<bool> given) {
  return given ? *given : current_phase() == Phase::Train;
}

}  // namespace gradfuse::detail
