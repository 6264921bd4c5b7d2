#include "backends/native/strips/economy.h"

#include <algorithm>
#include <cstdlib>

namespace gradfuse::detail::native {
namespace {

/// Fewer would leave the cores of a common machine idle.
constexpr int64_t least_parallel_strips = 8;
constexpr int64_t most_lanes = 64;
/// With this many rows, a product hides the time that its other operand takes to arrive.
constexpr int64_t ample_rows = 128;
constexpr int64_t least_rows = 16;
constexpr int64_t least_run_bytes = 128;

bool multiplies(Prim prim) { return prim == Prim::Contract || prim == Prim::Convolve; }

/// About `wanted` strips. Equal ones are best: their code is made for their size.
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

std::vector<Split> Economy::splits(NodeId id, size_t axis) const {
  const Dim& extent = survey_.graph()[id].type().shape[axis];
  const int64_t least = parallel_ ? least_parallel_strips : 2;
  const int64_t most = std::min(hint(extent), std::max(survey_.bytes(id) * 64 / cache_, least));
  std::vector<Split> found;
  for (int64_t wanted = least; wanted < 2 * most && least <= most; wanted *= 2) {
    const Split split = split_into(extent, std::min(wanted, most));
    const bool huge =
        survey_.bytes(id) / wanted > cache_ && hint(extent) / wanted >= 2 * ample_rows;

    if (!huge && hint(split.strips()) >= least) found.push_back(split);
  }
  return found;
}

int64_t Economy::run_bytes(NodeId id, const Cut& cut, const Split& split) const {
  const TensorType& type = survey_.graph()[id].type();
  const auto axis = static_cast<size_t>(cut.result);
  const int64_t stride = std::abs(hint(survey_.layout(id).strides[axis]));
  if (stride == 0) return INT64_MAX;
  return std::max<int64_t>(hint(type.shape[axis]) / hint(split.strips()), 1) * stride *
         static_cast<int64_t>(itemsize(type.dtype));
}

bool Economy::admits(NodeId id, const Cut& cut, const Split& split) const {
  const Graph& graph = survey_.graph();
  const Node& node = graph[id];
  if (survey_.is_literal(id) || !split.suits(graph, id, cut)) return false;
  // A value that only repeats is the same in each strip, and would tie unrelated work together.
  if (node.prim == Prim::Expand && cut.operands[0] == uncut) return false;
  const int64_t strips = hint(split.strips());
  const auto length = [&](NodeId value, int axis) {
    return hint(graph[value].type().shape[static_cast<size_t>(axis)]) / strips;
  };
  if (cut.result >= 0 && !survey_.is_view(id) && survey_.bytes(id) > cache_ / 4 &&
      run_bytes(id, cut, split) < least_run_bytes)
    return false;

  int64_t own_bytes = cut.result == summed ? 0 : survey_.bytes(id);
  int64_t shared = cut.result == summed ? survey_.bytes(id) : 0;
  int64_t rows = 0;
  for (size_t i = 0; i < cut.operands.size(); ++i) {
    const NodeId operand = node.operands[i];
    if (cut.operands[i] != uncut) {
      own_bytes += survey_.bytes(operand);
      rows = length(operand, cut.operands[i]);
    } else if (multiplies(node.prim)) {
      shared += survey_.bytes(operand);
    }
  }
  if (cut.result == summed && parallel_ && 2 * least_parallel_strips * shared > own_bytes)
    return false;
  if (node.prim == Prim::Contract && shared > 0 && rows < least_rows) return false;
  return shared <= own_bytes / strips || (node.prim == Prim::Contract && rows >= ample_rows);
}

void Economy::prune(Group& group) const {
  const Graph& graph = survey_.graph();
  std::vector<bool> exports = group.exports(survey_);
  for (size_t i = group.members.size(); i-- > 0;) {
    const NodeId root = group.members[i];
    const auto is_small = [&](NodeId id) { return 4 * survey_.bytes(id) < survey_.bytes(root); };
    if (!multiplies(graph[root].prim) || !std::ranges::all_of(graph[root].operands, is_small))
      continue;

    std::vector<bool> follows(graph.size());
    int64_t balance = 0;
    for (const NodeId id : std::span(group.members).subspan(i)) {
      follows[id] = id == root || std::ranges::any_of(graph[id].operands, [&](NodeId operand) {
                      return follows[operand];
                    });
      if (follows[id] && !survey_.is_view(id))
        balance += exports[id] ? -survey_.bytes(id) : survey_.stored_bytes(id);
    }
    if (balance > -survey_.bytes(root) / 2) continue;
    for (const NodeId id : group.members) {
      if (follows[id]) group.cuts[id] = nullptr;
    }
    std::erase_if(group.members, [&](NodeId id) { return follows[id]; });
    exports = group.exports(survey_);
  }
}

int64_t Economy::shared_bytes(const Group& group, NodeId id) const {
  const Node& node = survey_.graph()[id];
  int64_t bytes = group.sums(id) ? survey_.bytes(id) : 0;
  for (size_t i = 0; multiplies(node.prim) && i < node.operands.size(); ++i) {
    if (group.cuts[id]->operands[i] == uncut) bytes += survey_.bytes(node.operands[i]);
  }
  return bytes;
}

double Economy::cost_of_member(const Group& group, NodeId id, bool exported,
                               int64_t all_shared) const {
  const auto strips = static_cast<double>(hint(group.split.strips()));
  const auto bytes = static_cast<double>(survey_.bytes(id));
  double cost = strips * static_cast<double>(shared_bytes(group, id)) *
                (all_shared > cache_ / 2 ? 0.25 : 0.05);
  if (survey_.stored_bytes(id) > 0) {
    // A kernel takes about as long to start as a thousandth of the cache takes to fill, and each
    // run as a few lines.
    cost += strips * static_cast<double>(cache_) / 1024;
    if (!group.sums(id))
      cost += bytes * least_run_bytes /
              static_cast<double>(run_bytes(id, *group.cuts[id], group.split));
  }
  if (!exported || survey_.is_view(id)) return cost;
  if (group.sums(id)) return cost + bytes * static_cast<double>(lanes(group.split, all_shared));
  if (survey_.stored_bytes(id) == 0) cost += bytes;
  // Strips lie end to end, which rearranges a value unless it is cut along its outermost axis.
  for (const int64_t axis : survey_.order(id)) {
    if (axis == group.cuts[id]->result) break;
    if (!is(survey_.graph()[id].type().shape[static_cast<size_t>(axis)], 1))
      return cost + 2 * bytes;
  }
  return cost;
}

double Economy::gain(const Group& group) const {
  const Graph& graph = survey_.graph();
  const std::vector<bool> exports = group.exports(survey_);
  const int64_t strips = hint(group.split.strips());
  // The clock counts the bytes that a strip touches. A value is still in the cache if few enough
  // pass between its making and its last use.
  std::vector<int64_t> made(graph.size()), last_use(graph.size(), -1);
  int64_t clock = 0;
  int64_t all_shared = 0;
  for (const NodeId id : group.members) {
    made[id] = clock;
    all_shared += shared_bytes(group, id);
    clock += survey_.stored_bytes(id) / strips;
  }
  double gain = 0;
  for (size_t i = group.members.size(); i-- > 0;) {
    const NodeId id = group.members[i];
    for (const NodeId operand : graph[id].operands)
      last_use[operand] =
          std::max(last_use[operand], survey_.is_view(id) ? last_use[id] : made[id]);
    gain -= cost_of_member(group, id, exports[id], all_shared);
    if (last_use[id] < 0 || group.sums(id)) continue;
    const double share =
        (last_use[id] - made[id] <= cache_ / 2 ? 1 : 0.6) * (exports[id] ? 0.4 : 1);
    gain += share * static_cast<double>(survey_.passed_bytes(id));
  }
  return gain;
}

int64_t Economy::lanes(const Split& split, int64_t bytes_of_totals) const {
  if (!parallel_) return 1;
  const int64_t strips = hint(split.strips());
  int64_t lanes = least_parallel_strips;
  while (lanes < std::min(strips, most_lanes) && 4 * lanes * bytes_of_totals <= cache_) lanes *= 2;
  return lanes;
}

}  // namespace gradfuse::detail::native
