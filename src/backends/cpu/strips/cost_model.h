#pragma once

#include <algorithm>

#include "backends/cpu/strips/group.h"
#include "codegen/target.h"

namespace gradfuse::detail::cpu {

/// What strips gain and cost, in bytes that go to or come from beyond a core's own caches. It looks
/// at sizes and never at the number of threads, since strips decide the order of sums.
class CostModel {
 public:
  /// `parallel` is false within another loop's strip, which one thread runs.
  CostModel(const NodeFacts& facts, const Caches& caches, bool parallel)
      : facts_(facts), cache_(caches.second), parallel_(parallel) {}

  /// The ways worth trying to split an axis of a value.
  std::vector<Split> splits(NodeId id, size_t axis) const;
  /// Whether strips are large enough to compute a node at its full speed.
  bool admits(NodeId id, const Cut& cut, const Split& split) const;
  /// Drops the members that would make a large value from small ones, only for others to read it.
  void prune(Group& group) const;
  double gain(const Group& group) const;
  /// Into how many sets of totals the strips add their terms. Each set is one task.
  int64_t partial_sums(const Split& split, int64_t bytes_of_totals) const;

 private:
  /// How much of a strip of a value lies in one piece.
  int64_t run_bytes(NodeId id, const Cut& cut, const Split& split) const;
  double cost_of_member(const Group& group, NodeId id, bool exported, int64_t all_shared) const;
  int64_t shared_bytes(const Group& group, NodeId id) const;

  const NodeFacts& facts_;
  int64_t cache_;
  bool parallel_;
};

/// A value of no more bytes than this stays in the cache without further strips. One that threads
/// share out moves between their caches after each kernel, however large those are.
inline int64_t largest_cached_value(const Caches& caches, bool parallel) {
  constexpr int64_t largest_shared = int64_t{128} << 10;
  return parallel ? std::min(caches.second / 4, largest_shared) : caches.second / 2;
}

}  // namespace gradfuse::detail::cpu
