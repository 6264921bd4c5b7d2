#include "runtime/phase.h"

#include <utility>

#include "core/context.h"
#include "runtime/capture/capture.h"

namespace gradfuse {

using namespace detail;

Phase current_phase() {
  if (Capture* capture = current_capture()) capture->depend_on_phase();
  return this_context().phase;
}

PhaseScope::PhaseScope(Phase phase) : before_(std::exchange(this_context().phase, phase)) {}

PhaseScope::~PhaseScope() { this_context().phase = before_; }

}  // namespace gradfuse
