#include "sparse/stages.h"

#include <algorithm>

#include "ir/passes.h"
#include "sparse/coloring.h"

namespace gradfuse::detail {
namespace {

/// A stage has at most this many elements in one view, and all the views this many slots.
constexpr int64_t most_elements_of_stage = 64, most_slots = 256;
/// A view with no more elements is one that all stages share, such as a few parameters.
constexpr int64_t most_shared_elements = 16;
/// Keeps the slots' pattern within a few times the memory of the unknowns' own.
constexpr int64_t most_slots_of_unknown = 32;
/// A sweep with constant seeds takes about half the work of another.
constexpr int64_t most_sweeps_over_fewest = 2;

size_t count_stage_axes(const Shape& shape) {
  if (hint(product(shape)) <= most_shared_elements) return 0;
  size_t axes = 1;
  while (is(shape[axes - 1], 1) ||
         hint(product(std::span(shape).subspan(axes))) > most_elements_of_stage)
    ++axes;
  return axes;
}

size_t longest_of(const Rows& rows) {
  size_t longest = 0;
  for (size_t row = 0; row < rows.size(); ++row) longest = std::max(longest, rows[row].size());
  return longest;
}

NodeId side_by_side(Graph& graph, const NodeIds& parts, size_t axis) {
  attr::Concat concat{axis, {}};
  concat.lengths.resize(parts.size(), 1);
  return parts.size() == 1 ? parts[0] : graph.add(Prim::Concat, parts, concat);
}

}  // namespace

std::optional<Stages> Stages::of(const Graph& sweep) {
  const NodeId seed = sweep.inputs().back();
  std::vector<std::optional<View>> views(sweep.size());
  views[seed] = View::row_major(sweep[seed].type().shape);
  Stages stages(sweep);
  const auto use = [&](NodeId id) { return !views[id] || stages.add_use(id, *views[id]); };
  for (NodeId id = seed + 1; id < sweep.size(); ++id) {
    const Node& node = sweep[id];
    const std::optional<View> source =
        node.operands.empty() ? std::nullopt : views[node.operands[0]];
    if (source && node.prim == Prim::Alias) views[id] = source;
    if (source && info(node.prim).kind == PrimKind::View && node.prim != Prim::Expand)
      views[id] = apply_view(*source, node.prim, node.attributes());
    if (!views[id] && !std::ranges::all_of(node.operands, use)) return std::nullopt;
  }
  if (!use(sweep.outputs[0]) || stages.slots_.size() < 2) return std::nullopt;
  for (const std::optional<View>& view : views) stages.is_view_.push_back(view.has_value());
  return stages;
}

bool Stages::add_use(NodeId id, const View& view) {
  if (is(product(view.sizes), 0)) return false;
  const auto [entry, is_new] = uses_.try_emplace(id, Use{count_stage_axes(view.sizes), {}});
  if (!is_new) return true;
  const auto [stages, stage] = split_axes(view, entry->second.stage_axes);
  for (const int64_t place : places_of(stage)) {
    View slot = coalesced(stages);
    slot.offset += place;
    const auto known = std::ranges::find_if(slots_, [&](const View& x) { return same(x, slot); });
    entry->second.slots.push_back(static_cast<size_t>(known - slots_.begin()));
    if (known != slots_.end()) continue;
    starts_.push_back(starts_.back() + hint(product(slot.sizes)));
    slots_.push_back(slot);
  }
  const int64_t unknowns = hint((*sweep_)[sweep_->inputs().back()].type().numel());
  return std::ssize(slots_) <= most_slots && starts_.back() <= most_slots_of_unknown * unknowns;
}

Graph Stages::with_seeds(const TensorType& input, MakeSeed make) const {
  const Graph& sweep = *sweep_;
  NodeId given = 0;
  return rewrite_nodes(sweep, [&](Graph& result, NodeId id, const auto& renamed) {
    if (!is_view_[id]) return result.add_copy(sweep[id], renamed);
    if (sweep[id].prim == Prim::Input) given = result.add_input(input);
    const auto use = uses_.find(id);
    return use == uses_.end() ? given : make(result, given, use->second, sweep[id].type());
  });
}

Graph Stages::by_slots() const {
  const TensorType runs{(*sweep_)[sweep_->inputs().back()].type().dtype, {starts_.back()}};
  return with_seeds(runs, [&](Graph& graph, NodeId input, const Use& use, const TensorType& type) {
    NodeIds parts;
    for (const size_t slot : use.slots) {
      const int64_t count = starts_[slot + 1] - starts_[slot];
      const NodeId run = graph.add(Prim::Slice, {input}, attr::Slice{0, starts_[slot], count});
      parts.push_back(graph.add(Prim::Reshape, {run}, attr::NewShape{{count, 1}}));
    }
    return graph.add(Prim::Reshape, {side_by_side(graph, parts, 1)}, attr::NewShape{type.shape});
  });
}

Graph Stages::with_constant_seeds() const {
  return with_seeds(
      {int32}, [&](Graph& graph, NodeId color, const Use& use, const TensorType& type) {
        NodeIds colors;
        for (const size_t slot : use.slots)
          colors.push_back(
              graph.add(Prim::Constant, {}, attr::Constant{int32, {1}, int64_t{colors_.of[slot]}}));
        const NodeId wanted =
            graph.add(Prim::Expand, {graph.add(Prim::Reshape, {color}, attr::NewShape{{1}})},
                      attr::NewShape{{std::ssize(colors)}});
        const NodeId is_it = graph.add(Prim::Equal, {side_by_side(graph, colors, 0), wanted});
        const NodeId seeds = graph.add(Prim::Cast, {is_it}, attr::Cast{type.dtype});
        Shape stage = type.shape;
        std::fill_n(stage.begin(), use.stage_axes, 1);
        return graph.add(Prim::Expand, {graph.add(Prim::Reshape, {seeds}, attr::NewShape{stage})},
                         attr::NewShape{type.shape});
      });
}

std::pair<Rows, std::vector<int32_t>> Stages::color(const Rows& of_slots) {
  std::vector<int64_t> unknown_of;
  std::vector<int16_t> slot_of;
  for (size_t slot = 0; slot < slots_.size(); ++slot) {
    std::ranges::copy(places_of(slots_[slot]), std::back_inserter(unknown_of));
    slot_of.resize(unknown_of.size(), static_cast<int16_t>(slot));
  }
  Rows pattern{hint((*sweep_)[sweep_->inputs().back()].type().numel())};
  std::vector<int32_t> entries;  // First the slot of each, and then its colour.
  std::set<std::vector<int64_t>> meetings;
  std::vector<int64_t> slots;
  std::vector<std::pair<int64_t, int32_t>> row;
  bool is_readable = true;
  for (size_t i = 0; i < of_slots.size(); ++i) {
    row.clear();
    slots.clear();
    for (const int64_t column : of_slots[i]) {
      row.emplace_back(unknown_of[static_cast<size_t>(column)],
                       slot_of[static_cast<size_t>(column)]);
      is_readable = is_readable && (slots.empty() || slots.back() != row.back().second);
      if (is_readable) slots.push_back(row.back().second);
    }
    if (is_readable) meetings.insert(slots);
    std::ranges::sort(row);
    for (const auto& [unknown, slot] : row) {
      if (std::ssize(pattern.columns) > pattern.starts.back() &&
          pattern.columns.back() == unknown) {
        is_readable = false;
        continue;
      }
      pattern.columns.push_back(unknown);
      entries.push_back(slot);
    }
    pattern.starts.push_back(std::ssize(pattern.columns));
  }
  if (!is_readable || !color_slots(meetings, pattern)) entries.clear();
  for (int32_t& entry : entries) entry = colors_.of[static_cast<size_t>(entry)];
  return {std::move(pattern), std::move(entries)};
}

bool Stages::color_slots(const std::set<std::vector<int64_t>>& meetings, const Rows& pattern) {
  Rows together{std::ssize(slots_)};
  for (const std::vector<int64_t>& slots : meetings) {
    together.columns.insert(together.columns.end(), slots.begin(), slots.end());
    together.starts.push_back(std::ssize(together.columns));
  }
  colors_ = color_columns(together);
  std::vector<size_t> heights(static_cast<size_t>(pattern.width) + 1);
  for (const int64_t column : pattern.columns) ++heights[static_cast<size_t>(column)];
  const size_t fewest = std::min(longest_of(pattern), std::ranges::max(heights));
  return std::cmp_less_equal(colors_.count, most_sweeps_over_fewest * fewest);
}

}  // namespace gradfuse::detail
