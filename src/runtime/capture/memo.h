#pragma once

#include "runtime/capture/capture.h"

namespace gradfuse::detail {

/// Work that a capture which follows a script can skip. Steps only save time: where there is no
/// script, or the key is another, the work runs and its nodes are compared one by one.

/// Writes all that the work depends on. It is called only if a script could use the key.
using WriteKey = FunctionRef<void(MemoKey&)>;

/// Under capture: which value of the graph `tensor` is. It may be undefined.
inline void add_tensor(MemoKey& key, const Tensor& tensor) {
  current_capture()->add_to_key(key, tensor);
}

/// `work` adds nodes and runs no code of the user's. If it also does something else, such as
/// reading a variable or drawing a number, it is never skipped.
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

/// What `make` gives, which adds no node. It is taken from the script if that has it.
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
