#pragma once

#include <gradfuse/detail/function_ref.h>

#include "runtime/capture/capture.h"

namespace gradfuse::detail {

/// Keeps a transform's recorder from hearing of operations until something asks it a question. It
/// then catches up from the capture's nodes. So a call that follows a script can skip the
/// operations, and if it finds their derivative there too, the recorder never does any work.
///
/// It does nothing unless a capture with a script is open, and `recorder` is its only recorder.
class DeferredRecording {
 public:
  /// `prepare` runs before the recorder hears of anything.
  DeferredRecording(Recorder& recorder, FunctionRef<void()> prepare);
  DeferredRecording(const DeferredRecording&) = delete;
  DeferredRecording& operator=(const DeferredRecording&) = delete;
  ~DeferredRecording();

  /// Whether the recorder has heard nothing, so that the nodes from `begin()` on are all that it
  /// would record.
  bool is_untouched() const { return capture_ && !is_prepared_; }
  NodeId begin() const { return begin_; }

  void catch_up();
  /// Catches up, and lets the recorder hear of each later operation at once.
  void end();

 private:
  Recorder& recorder_;
  FunctionRef<void()> prepare_;
  Level& level_ = current_level();
  /// Null once it has ended.
  Capture* capture_ = nullptr;
  NodeId begin_ = 0, next_ = 0;
  bool is_prepared_ = false;
};

/// Whether telling a recorder of this node can wait. The call of a region cannot, since the
/// recorder chooses which region is called in its place (see `Recorder::prepare_call`).
inline bool can_be_deferred(const Attributes& attributes) {
  const auto* call = attributes.find<attr::Call>();
  return !call || call->callee->composite();
}

}  // namespace gradfuse::detail
