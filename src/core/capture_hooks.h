#pragma once

#include <gradfuse/tensor.h>

#include "core/thread_state.h"

namespace gradfuse::detail {

struct Guard;

/// What sizes and tensors need from the capture that is in progress.
class CaptureHooks {
 public:
  /// The capture's id, which is never 0 and never reused.
  virtual uint64_t id() const = 0;

  /// Notes that the graph is right only for sizes that pass `guard`.
  virtual void add_guard(const Guard& guard) = 0;

  /// Gives a tracer its values by ending the capture early. It raises if the capture may not fall
  /// back.
  virtual void make_real(const Tensor& tracer) = 0;
  /// Notes that the library has done more than add nodes, so that a later call cannot skip that
  /// work.
  virtual void note_effect() = 0;

 protected:
  ~CaptureHooks() = default;
};

/// The id of this thread's innermost capture, or 0.
inline uint64_t current_capture_id() {
  return thread_state.capture ? thread_state.capture->id() : 0;
}

/// Raises because a tracer is used on another thread, or after its capture.
[[noreturn]] void raise_escaped(const Tensor& tracer);

}  // namespace gradfuse::detail
