#include "runtime/phase.h"

#include <utility>

#include "runtime/capture.h"

namespace gradfuse {

using namespace detail;

Phase current_phase() {
  if (Capture* capture = current_capture()) capture->depend_on_phase();
  return thread_phase;
}

PhaseScope::PhaseScope(Phase phase) : before_(std::exchange(thread_phase, phase)) {}

PhaseScope::~PhaseScope() { thread_phase = before_; }

}  // namespace gradfuse
