#include "backends/cpu/strips/cost_model.h"

#include <algorithm>
#include <cstdlib>

namespace gradfuse::detail::cpu {
namespace {

/// The fewest strips in a parallel loop. Fewer would leave the cores of a common machine idle.
constexpr int64_t least_parallel_strips = 8;
/// Each partial sum is one task, so more would only serve a machine with more cores than this.
constexpr int64_t most_partial_sums = 64;
/// A strip of a value is at least this fraction of the cache. Smaller ones gain no locality, and
/// take more kernel launches.
constexpr int64_t strips_per_cache = 64;
/// With this many rows, a product hides the time that its other operand takes to arrive.
constexpr int64_t ample_rows = 128;
/// With fewer, a product has only a register tile or two to pay for packing its other operand.
constexpr int64_t least_rows = 16;
/// Two cache lines, which processors fetch as a pair. Shorter runs of memory waste the rest.
constexpr int64_t least_run_bytes = 128;

// The weights below turn other effects into bytes of traffic beyond the cache. They are estimates
// that were tuned on the workloads of `make race`, and only their rough size matters.

/// What each strip pays for each byte that all strips share, such as a weight matrix. If those fit
/// in half the cache, they are read from it, at a small part of the cost of memory. If not, they
/// come from the shared third cache, as a stream that the processor can prefetch.
constexpr double cost_of_cached_shared_byte = 0.05;
constexpr double cost_of_streamed_shared_byte = 0.25;
/// A kernel takes about as long to start as a thousandth of the cache takes to fill.
constexpr double launches_per_cache = 1024;
/// A value whose last use comes after more than half a cache of other traffic has partly been
/// evicted by then. It still needs no memory of full size, so it keeps most of the gain.
constexpr double share_gained_if_evicted = 0.6;
/// A value that is also needed after the loop has to be written out in full. Only the reads inside
/// the loop are saved, which is a little less than half of its traffic.
constexpr double share_gained_if_exported = 0.4;

/// A loop may keep this many bytes in memory, or this many times its seed's if that is more. To
/// end it there sends only one more value through memory.
constexpr int64_t least_limit_on_held_bytes = int64_t{32} << 20, held_bytes_per_seed = 4;

bool multiplies(Prim prim) { return prim == Prim::Contract || prim == Prim::Convolve; }

/// Splits an axis into about `wanted` strips. It prefers a nearby count that divides the axis,
/// since equal strips get code for their exact size. Failing that, a long strip is rounded down to
/// a multiple of 8, which suits vectors.
Split split_into(const Dim& extent, int64_t wanted) {
  const int64_t size = hint(extent);
  for (int64_t gap = 0; !extent.is_symbolic() && gap <= wanted / 3; ++gap) {
    for (const int64_t count : {wanted + gap, wanted - gap}) {
      if (size % count == 0) return {count, 1};
    }
  }
  const int64_t length = (size + wanted - 1) / wanted;
  return {extent, length < 16 ? length : length / 8 * 8};
}

}  // namespace

std::vector<Split> CostModel::splits(NodeId id, size_t axis) const {
  const Dim& extent = facts_.graph()[id].type().shape[axis];
  const int64_t least = parallel_ ? least_parallel_strips : 2;
  const int64_t most =
      std::min(hint(extent), std::max(facts_.bytes(id) * strips_per_cache / cache_, least));
  std::vector<Split> found;
  for (int64_t wanted = least; wanted < 2 * most && least <= most; wanted *= 2) {
    const Split split = split_into(extent, std::min(wanted, most));
    const bool huge = facts_.bytes(id) / wanted > cache_ && hint(extent) / wanted >= 2 * ample_rows;

    if (!huge && hint(split.strips()) >= least) found.push_back(split);
  }
  return found;
}

int64_t CostModel::run_bytes(NodeId id, const Cut& cut, const Split& split) const {
  const TensorType& type = facts_.graph()[id].type();
  const auto axis = static_cast<size_t>(cut.result);
  const int64_t stride = std::abs(hint(facts_.layout(id).strides[axis]));
  if (stride == 0) return INT64_MAX;
  return std::max<int64_t>(hint(type.shape[axis]) / hint(split.strips()), 1) * stride *
         static_cast<int64_t>(itemsize(type.dtype));
}

bool CostModel::admits(NodeId id, const Cut& cut, const Split& split) const {
  const Graph& graph = facts_.graph();
  const Node& node = graph[id];
  if (facts_.is_literal(id) || facts_.is_kept(id) || !suits(split, graph, id, cut)) return false;
  // A value that only repeats is the same in each strip, and would tie unrelated work together.
  if (node.prim == Prim::Expand && cut.operands[0] == uncut) return false;
  const int64_t strips = hint(split.strips());
  const auto length = [&](NodeId value, int axis) {
    return hint(graph[value].type().shape[static_cast<size_t>(axis)]) / strips;
  };
  if (cut.result >= 0 && !facts_.is_view(id) && facts_.bytes(id) > cache_ / 4 &&
      run_bytes(id, cut, split) < least_run_bytes)
    return false;

  int64_t own_bytes = cut.result == summed ? 0 : facts_.bytes(id);
  int64_t shared = cut.result == summed ? facts_.bytes(id) : 0;
  int64_t rows = 0;
  for (size_t i = 0; i < cut.operands.size(); ++i) {
    const NodeId operand = node.operands[i];
    if (cut.operands[i] != uncut) {
      own_bytes += facts_.bytes(operand);
      rows = length(operand, cut.operands[i]);
    } else if (multiplies(node.prim)) {
      shared += facts_.bytes(operand);
    }
  }
  if (cut.result == summed && parallel_ && 2 * least_parallel_strips * shared > own_bytes)
    return false;
  if (node.prim == Prim::Contract && shared > 0 && rows < least_rows) return false;
  return shared <= own_bytes / strips || (node.prim == Prim::Contract && rows >= ample_rows);
}

void CostModel::prune(Group& group) const {
  const Graph& graph = facts_.graph();
  std::vector<bool> exports = group.exports(facts_);
  for (size_t i = group.members.size(); i-- > 0;) {
    const NodeId root = group.members[i];
    const auto is_small = [&](NodeId id) { return 4 * facts_.bytes(id) < facts_.bytes(root); };
    if (!multiplies(graph[root].prim) || !std::ranges::all_of(graph[root].operands, is_small))
      continue;

    std::vector<bool> follows(graph.size());
    int64_t balance = 0;
    for (const NodeId id : std::span(group.members).subspan(i)) {
      follows[id] = id == root || std::ranges::any_of(graph[id].operands, [&](NodeId operand) {
                      return follows[operand];
                    });
      if (follows[id] && !facts_.is_view(id))
        balance += exports[id] ? -facts_.bytes(id) : facts_.stored_bytes(id);
    }
    if (balance > -facts_.bytes(root) / 2) continue;
    for (const NodeId id : group.members) {
      if (follows[id]) group.cuts[id] = nullptr;
    }
    std::erase_if(group.members, [&](NodeId id) { return follows[id]; });
    exports = group.exports(facts_);
  }
}

void CostModel::shorten(Group& group, NodeId seed) const {
  const Graph& graph = facts_.graph();
  const std::vector<bool> exports = group.exports(facts_);
  std::vector<bool> is_counted(graph.size());
  int64_t room = std::max(least_limit_on_held_bytes, held_bytes_per_seed * facts_.bytes(seed));
  const auto take = [&](NodeId id) {
    if (exports[id] && !facts_.is_view(id)) room -= facts_.bytes(id);
    for (size_t i = 0; i < graph[id].operands.size(); ++i) {
      const NodeId operand = graph[id].operands[i];
      if (group.has(operand) || group.cuts[id]->operands[i] == uncut || is_counted[operand])
        continue;
      is_counted[operand] = true;
      if (graph[operand].prim != Prim::Input) room -= facts_.stored_bytes(operand);
    }
  };
  std::vector<NodeId>& members = group.members;
  auto first = std::ranges::find(members, seed), end = first;
  while (room > 0 && (first != members.begin() || end != members.end())) {
    if (end != members.end()) take(*end++);
    if (first != members.begin()) take(*--first);
  }
  for (auto member = members.begin(); member != members.end(); ++member) {
    // A sum of sums needs its terms.
    const bool lacks_term =
        std::ranges::count(group.cuts[*member]->operands, summed) > 0 &&
        !std::ranges::all_of(graph[*member].operands, [&](NodeId term) { return group.has(term); });
    if (member < first || member >= end || lacks_term) group.cuts[*member] = nullptr;
  }
  std::erase_if(members, [&](NodeId id) { return !group.has(id); });
}

int64_t CostModel::shared_bytes(const Group& group, NodeId id) const {
  const Node& node = facts_.graph()[id];
  int64_t bytes = group.sums(id) ? facts_.bytes(id) : 0;
  for (size_t i = 0; multiplies(node.prim) && i < node.operands.size(); ++i) {
    if (group.cuts[id]->operands[i] == uncut) bytes += facts_.bytes(node.operands[i]);
  }
  return bytes;
}

double CostModel::cost_of_member(const Group& group, NodeId id, bool exported,
                                 int64_t all_shared) const {
  const auto strips = static_cast<double>(hint(group.split.strips()));
  const auto bytes = static_cast<double>(facts_.bytes(id));
  double cost =
      strips * static_cast<double>(shared_bytes(group, id)) *
      (all_shared > cache_ / 2 ? cost_of_streamed_shared_byte : cost_of_cached_shared_byte);
  if (facts_.stored_bytes(id) > 0) {
    cost += strips * static_cast<double>(cache_) / launches_per_cache;
    // Each run of memory costs about as much again as the shortest one that is admitted.
    if (!group.sums(id))
      cost += bytes * least_run_bytes /
              static_cast<double>(run_bytes(id, *group.cuts[id], group.split));
  }
  if (!exported || facts_.is_view(id)) return cost;
  if (group.sums(id))
    return cost + bytes * static_cast<double>(partial_sums(group.split, all_shared));
  if (facts_.stored_bytes(id) == 0) cost += bytes;
  // An output's strips are stored one after another. Unless it is cut along its outermost axis,
  // that changes its layout, which is charged as one more read and write.
  for (const int64_t axis : facts_.order(id)) {
    if (axis == group.cuts[id]->result) break;
    if (!is(facts_.graph()[id].type().shape[static_cast<size_t>(axis)], 1)) return cost + 2 * bytes;
  }
  return cost;
}

double CostModel::gain(const Group& group) const {
  const Graph& graph = facts_.graph();
  const std::vector<bool> exports = group.exports(facts_);
  const int64_t strips = hint(group.split.strips());
  // Time is measured here in the bytes that one strip has stored so far. A value is still in the
  // cache at its last use if few enough bytes have been stored since it was made.
  std::vector<int64_t> made(graph.size()), last_use(graph.size(), -1);
  int64_t clock = 0;
  int64_t all_shared = 0;
  for (const NodeId id : group.members) {
    made[id] = clock;
    all_shared += shared_bytes(group, id);
    clock += facts_.stored_bytes(id) / strips;
  }
  double gain = 0;
  for (size_t i = group.members.size(); i-- > 0;) {
    const NodeId id = group.members[i];
    for (const NodeId operand : graph[id].operands)
      last_use[operand] = std::max(last_use[operand], facts_.is_view(id) ? last_use[id] : made[id]);
    gain -= cost_of_member(group, id, exports[id], all_shared);
    if (last_use[id] < 0 || group.sums(id)) continue;
    const double share = (last_use[id] - made[id] <= cache_ / 2 ? 1 : share_gained_if_evicted) *
                         (exports[id] ? share_gained_if_exported : 1);
    gain += share * static_cast<double>(facts_.passed_bytes(id));
  }
  return gain;
}

int64_t CostModel::partial_sums(const Split& split, int64_t bytes_of_totals) const {
  if (!parallel_) return 1;
  const int64_t strips = hint(split.strips());
  int64_t partial_sums = least_parallel_strips;
  while (partial_sums < std::min(strips, most_partial_sums) &&
         4 * partial_sums * bytes_of_totals <= cache_)
    partial_sums *= 2;
  return partial_sums;
}

}  // namespace gradfuse::detail::cpu
