#pragma once

#include <gradfuse/tensor.h>

namespace gradfuse::detail {

struct Guard;

/// What sizes and tensors need from the capture that is in progress.
class CaptureHooks {
 public:
  /// Never 0, and never used again.
  virtual uint64_t id() const = 0;

  /// Notes that the graph is right only for sizes that pass `guard`.
  virtual void add_guard(const Guard& guard) = 0;

  /// Gives a stand-in its values, which ends the capture, or raises.
  virtual void make_real(const Tensor& stand_in) = 0;
  /// Notes that the library has done more than add nodes, so that a later call cannot skip that
  /// work.
  virtual void note_effect() = 0;

 protected:
  ~CaptureHooks() = default;
};

/// This thread's innermost capture, or null.
inline constinit thread_local CaptureHooks* capture_hooks = nullptr;

/// The id of this thread's innermost capture, or 0.
inline uint64_t current_capture_id() { return capture_hooks ? capture_hooks->id() : 0; }

/// Raises because a stand-in is used on another thread, or after its capture.
[[noreturn]] void raise_escaped(const Tensor& stand_in);

}  // namespace gradfuse::detail
