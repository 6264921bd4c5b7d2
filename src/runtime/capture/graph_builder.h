#pragma once

#include <gradfuse/detail/function_ref.h>

#include <string>

#include "runtime/capture/script.h"

namespace gradfuse::detail {

/// The nodes of one capture. It starts by following a script: each node is compared with the
/// script's, and none is stored. At a difference it changes to another script that has matched all
/// along. If there is none, it copies the nodes so far and goes on to record a new one.
///
/// A constant with another value does not count as a difference. It becomes an input of the region
/// instead, which is called a run-time scalar.
class GraphBuilder {
 public:
  /// Starts by following `scripts[first]`, unless the list is empty. The scripts go from the oldest
  /// to the newest, must suit this call's sizes, and must outlive the builder. The guards of each
  /// script that it follows are added to `guards`.
  GraphBuilder(std::span<const ScriptPointer> scripts, size_t first, std::vector<Guard>& guards);

  NodeId size() const { return size_; }
  /// While a script is followed, this is that script's whole graph. It may have more than `size()`
  /// nodes, and its constants and hints are those of the call that recorded it.
  const Graph& nodes() const { return script_ ? script_->transcript->nodes : own_.nodes; }
  const Node& operator[](NodeId id) const { return nodes()[id]; }
  /// The position of an input among the inputs.
  size_t position_of_input(NodeId input) const;
  bool is_following() const { return script_ != nullptr; }

  NodeId add(Prim prim, const NodeIds& operands, const Attributes& attributes);
  NodeId add_input(DType dtype, const Shape& shape);

  /// The memo that the script made here for this key, if any. Its nodes count as added.
  const Memo* repeat_memo(const MemoKey& key) {
    if (!script_ || !key.may_repeat) return nullptr;
    const std::vector<Memo>& memos = script_->transcript->memos;
    const Memo* end = memos.data() + memos.size();
    const Memo* memo = memos.data() + next_memo_;
    for (; memo != end && memo->begin < size_; ++memo) ++next_memo_;
    for (; memo != end && memo->begin == size_; ++memo) {
      if (!same(memo->key, key)) continue;
      size_ = memo->end;
      prefetch_after(memo, end);
      return memo;
    }
    return nullptr;
  }
  void add_memo(Memo memo);

  /// The script that the next inner function, such as a loop's body, left in the earlier call. It
  /// is null if there is none.
  ScriptPointer next_inner() const;
  /// Records the script of an inner function. `difference` says in words how it differs from the
  /// one that `next_inner` gave, and is empty if it does not.
  void add_inner(ScriptPointer script, const std::string& difference);

  /// The nodes so far, with this call's constants and with `sizes` in place of the symbols.
  Graph copy_graph(const Substitution& sizes) const;
  /// For a capture that has no scripts and makes none.
  Graph take_graph() { return std::move(own_.nodes); }

  /// Returns a known script if one matches this call. Otherwise it makes a new one, and
  /// `make_region` turns its graph, complete with outputs, into a region.
  ScriptPointer finish(Outputs outputs, FunctionRef<RegionPointer(Graph)> make_region);
  /// After `finish`: this call's value of one of the script's scalars.
  Number value_of(NodeId constant) const;

  /// The first way in which this call differs from the script, in words. It is set if `finish`
  /// made a new script and there was an old one.
  const std::string& difference() const { return difference_; }

 private:
  using Changes = std::vector<std::pair<NodeId, Number>>;

  /// A call that runs large kernels pushes the script out of the cache, and each operation of the
  /// next check would wait for its memo. So this asks for them a few operations ahead.
  static void prefetch_after(const Memo* memo, const Memo* end) {
    constexpr ptrdiff_t distance = 3;
    if (end - memo <= distance) return;
    for (size_t offset = 0; offset < sizeof(Memo); offset += 64)
      __builtin_prefetch(reinterpret_cast<const char*>(memo + distance) + offset);
  }

  void follow(const Script& script);
  /// Switches to another script that matches all the nodes so far and for which `goes_on` is true.
  /// Returns false if there is none.
  bool change_script(FunctionRef<bool(const Script&)> goes_on);
  /// The constants so far that differ from those of `other`, or nothing if anything else does.
  std::optional<Changes> changes_from(const Graph& other) const;
  void start_recording();
  /// The variant of the followed script that serves this call, or null.
  const ScriptPointer* find_variant(const Outputs& outputs) const;
  Script next_variant(Outputs outputs);

  std::span<const ScriptPointer> scripts_;
  std::vector<Guard>& guards_;
  /// The script that is being followed, or null while a new one is being recorded.
  const Script* script_ = nullptr;
  /// The script that was followed last. Its inner scripts are still the best guesses after
  /// recording has begun.
  const Script* last_script_ = nullptr;
  NodeId size_ = 0;
  size_t next_memo_ = 0;
  /// The constants whose values are not the followed script's, by rising node.
  Changes changes_;

  /// While it follows a script, this has no nodes, and only the memos that the script lacks.
  Transcript own_;
  std::vector<NodeId> own_scalars_;
  std::string difference_;
};

}  // namespace gradfuse::detail
