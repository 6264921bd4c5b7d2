#pragma once

#include "runtime/capture/capture.h"

namespace gradfuse::detail {

/// A memo lets a capture that follows a script skip a piece of the library's work. Memos only save
/// time: with no script, or with a different key, the work runs and its nodes are compared one by
/// one.

/// Writes all that the work depends on. It is called only if a script could use the key.
using WriteKey = FunctionRef<void(MemoKey&)>;

/// Adds to the key which node of the current capture `tensor` stands for. The tensor may be
/// undefined.
inline void add_tensor(MemoKey& key, const Tensor& tensor) {
  current_capture()->add_to_key(key, tensor);
}

/// Runs `work`, or skips it if the script has a memo with the same key here. `work` must run no
/// code of the user's. If it does more than add nodes, such as reading a variable or drawing a
/// random number, it is never skipped.
inline Tensors memoized(WriteKey write, FunctionRef<Tensors()> work) {
  Capture* capture = current_capture();
  if (!capture || !capture->takes_memos()) return work();
  MemoKey key;
  write(key);
  const Memo* memo = capture->repeat_memo(key);
  if (!memo) return capture->run_memo(key, work);
  Tensors results;
  for (const NodeId node : memo->results)
    results.push_back(node == no_node ? Tensor() : capture->tracer_for(node));
  return results;
}

/// Like `memoized`, for work that builds an object and adds no node. `make` is skipped if the
/// script has an object for this key.
template <class T, class Make>
std::shared_ptr<const T> remembered(WriteKey write, const Make& make) {
  Capture* capture = current_capture();
  if (!capture || !capture->has_script()) return make();
  MemoKey key;
  write(key);
  return std::static_pointer_cast<const T>(
      capture->remember(key, [&]() -> std::shared_ptr<const void> { return make(); }));
}

}  // namespace gradfuse::detail
