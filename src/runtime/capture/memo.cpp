#include "runtime/capture/memo.h"

#include "runtime/dispatch/operation.h"

namespace gradfuse::detail {

bool Capture::takes_memos() const {
  // Skipping work would hide its nodes from a tape. That is safe only if the tape can catch up
  // later, or follows nothing that is involved.
  return has_script() && !level_.operation &&
         (level_.recorders.empty() || level_.deferred || level_.unlisted || !has_recorders());
}

void Capture::add_other_to_key(MemoKey& key, const Tensor& tensor) const {
  if (!tensor.defined()) return key.add(int64_t{no_node});
  const auto found = outside_.find(Access::state(tensor));
  if (found == outside_.end() || is_borrowed(tensor))
    key.is_complete = false;
  else
    key.add(int64_t{found->second});
}

Tensors Capture::run_memo(MemoKey& key, FunctionRef<Tensors()> work) {
  if (!key.is_complete) return work();
  struct Open {
    ~Open() { flag = false; }
    bool& flag;
  } const open{in_memo_ = true};
  const NodeId begin = builder_.size();
  const int64_t effects_before = effects_;
  Tensors results = work();
  if (effects_ != effects_before) return results;

  NodeIds nodes;
  for (const Tensor& result : results) {
    // Make no memo if a result existed before the work. Tapes know that tensor by its id, which the
    // tracer of a skipped memo might not have.
    if (result.defined() && (state_of(result).capture != id() || state_of(result).node < begin))
      return results;
    nodes.push_back(result.defined() ? state_of(result).node : no_node);
  }
  builder_.add_memo({begin, builder_.size(), std::move(key), std::move(nodes)});
  return results;
}

std::shared_ptr<const void> Capture::remember(MemoKey& key,
                                              FunctionRef<std::shared_ptr<const void>()> make) {
  if (!key.is_complete) return make();
  if (const Memo* memo = builder_.repeat_memo(key)) return memo->value;
  const NodeId here = builder_.size();
  std::shared_ptr<const void> value = make();
  builder_.add_memo({here, here, std::move(key), {}, value});
  return value;
}

void Capture::note_effect() {
  for (Capture* capture = this; capture; capture = capture->outer_capture()) ++capture->effects_;
}

}  // namespace gradfuse::detail
