#include "codegen/scalars/small_nodes.h"

#include <algorithm>
#include <map>
#include <numeric>

namespace gradfuse::detail::codegen {
namespace {

// These only bound the search. Costs decide which groups are kept.

/// For one example: room for a 6 x 6 matrix in each of 28 directions of a Jacobian. Without a
/// batch, a larger tensor than the second does better with vectors along its own axes.
constexpr int64_t most_elements_of_example = 1024, most_elements_alone = 64;
/// The side of a factorised matrix, and the length of an axis that is indexed by selects.
constexpr int64_t longest_side = 8, most_choices = 36;
/// The parts of a longer concatenation share one kernel's code as they are.
constexpr size_t most_parts = 64;
/// Fewer examples leave most lanes of a vector idle.
constexpr int64_t least_examples = 4;
constexpr size_t most_candidates = 3;

bool has_scalar_form(const Graph& graph, const Node& node) {
  const PrimKind kind = info(node.prim).kind;
  if (kind == PrimKind::Factorization) {
    const Dim& side = graph[node.operands[0]].type().shape.back();
    return node.prim != Prim::LogDet && hint(side) <= longest_side;
  }
  // A product or a scatter of a narrower dtype adds up in a wider one.
  if (node.prim == Prim::Contract || node.prim == Prim::ScatterAdd)
    return itemsize(node.type().dtype) >= 4;
  if (kind == PrimKind::View)
    return node.attributes().find<attr::NewShape>() || !has_symbols(node.attributes());
  if (node.prim == Prim::Concat) return node.operands.size() <= most_parts;
  if (node.prim == Prim::Result) return graph[node.operands[0]].prim == Prim::Lu;
  return kind == PrimKind::Elementwise || kind == PrimKind::Reduction ||
         node.prim == Prim::Constant || node.prim == Prim::Iota || node.prim == Prim::Gather ||
         node.prim == Prim::Scatter;
}

}  // namespace

SmallNodes::SmallNodes(const Graph& graph, const Dim& examples)
    : graph_(graph), split_{examples, 1}, nodes_(graph.size()) {
  for (NodeId id = 0; id < graph.size(); ++id) classify(id);
}

Shape SmallNodes::part_of(NodeId id, int axis) const {
  // The factors have the shape of their matrices.
  const Node& node = graph_[id].prim == Prim::Lu ? graph_[graph_[id].operands[0]] : graph_[id];
  return split_.strip_of(node.type().shape, axis, 1);
}

bool SmallNodes::is_small(NodeId id, int axis) const {
  // A size that the examples do not divide gives a part of 0.
  const Dim elements = product(part_of(id, axis));
  return !elements.is_symbolic() && hint(elements) > 0 &&
         hint(elements) <= (is(examples(), 1) ? most_elements_alone : most_elements_of_example);
}

bool SmallNodes::is_small(NodeId id, const Cut& cut) const {
  const Node& node = graph_[id];
  for (size_t i = 0; i < node.operands.size(); ++i) {
    const bool may_stay_in_memory = node.prim == Prim::Gather && i == 0 &&
                                    hint(product(part_of(node.operands[0], cut.operands[0]))) > 0 &&
                                    !graph_[node.operands[0]].type().numel().is_symbolic();
    if (!may_stay_in_memory && !is_small(node.operands[i], cut.operands[i])) return false;
  }
  const bool scatters = node.prim == Prim::Scatter || node.prim == Prim::ScatterAdd;
  return is_small(id, cut.result) && (!scatters || has_few_choices(id));
}

bool SmallNodes::has_few_choices(NodeId id) const {
  const Node& node = graph_[id];
  return nodes_[node.operands[1]].is_literal ||
         hint(graph_[node.operands[0]].type().shape[node.attributes().axis()]) <= most_choices;
}

bool SmallNodes::takes_elements(NodeId id, size_t operand) const {
  const Node& node = graph_[id];
  // Selects pay only if they save storing the table.
  const Facts& table = nodes_[node.operands[0]];
  if (node.prim == Prim::Gather && operand == 0 && !table.is_member &&
      !nodes_[node.operands[1]].is_literal)
    return false;
  return node.prim != Prim::Gather || operand > 0 ||
         (has_few_choices(id) && is_small(node.operands[0], cut(id).operands[0]));
}

std::vector<Cut> SmallNodes::possible_cuts(NodeId id) const {
  const Node& node = graph_[id];
  if (!has_scalar_form(graph_, node)) return {};
  std::vector<Cut> cuts;
  const auto add_alike = [&](int axis) {
    cuts.push_back({axis});
    cuts.back().operands.resize(node.operands.size(), axis);
  };
  if (node.prim == Prim::Result) {
    if (nodes_[node.operands[0]].is_member) add_alike(cut(node.operands[0]).result);
    return cuts;
  }
  if (!is(examples(), 1)) cuts = cuts_of(graph_, id);
  if (info(node.prim).kind == PrimKind::Factorization && !is(examples(), 1)) {
    for (int axis = 0; axis + 2 < std::ssize(part_of(id, uncut)); ++axis) add_alike(axis);
  }
  if (node.prim == Prim::Iota && !is(examples(), 1)) add_alike(0);
  add_alike(uncut);
  std::erase_if(cuts, [&](const Cut& cut) { return cut.result == summed || !is_small(id, cut); });
  return cuts;
}

/// The cut that agrees with the most operands. Failing that, the examples may start here: along an
/// axis that has exactly their number, or along any if the node is too large without.
std::optional<Cut> SmallNodes::best_cut(NodeId id) const {
  const Node& node = graph_[id];
  std::optional<Cut> best;
  int most = -1;
  for (const Cut& cut : possible_cuts(id)) {
    int score = cut.result == uncut                                               ? 1
                : is(part_of(id, cut.result)[static_cast<size_t>(cut.result)], 1) ? 2
                                                                                  : 0;
    for (size_t i = 0; i < node.operands.size(); ++i) {
      if (cut.operands[i] != uncut && cut.operands[i] == nodes_[node.operands[i]].cut.result)
        score += 4;
    }
    // This is how `vmap` gives a value to each example.
    if (node.prim == Prim::Expand && cut.result == 0 && cut.operands[0] == uncut && score == 2 &&
        !nodes_[node.operands[0]].is_member)
      score += 5;
    if (score > most) std::tie(most, best) = std::pair(score, cut);
  }
  return best;
}

std::optional<Cut> SmallNodes::cut_to_spell(NodeId id, int axis) const {
  const Node& node = graph_[id];
  // Another group keeps the operands of its members to itself, except those of broadcasts.
  if (nodes_[id].is_member && node.prim != Prim::Expand) return std::nullopt;
  const bool is_whole_pattern = nodes_[id].has_pattern && axis == uncut;
  if (!nodes_[id].is_literal && info(node.prim).kind != PrimKind::View && !is_whole_pattern)
    return std::nullopt;
  const std::vector<Cut> cuts = possible_cuts(id);
  const auto cut = std::ranges::find(cuts, axis, &Cut::result);
  return cut == cuts.end() ? std::nullopt : std::optional(*cut);
}

bool SmallNodes::is_passed(NodeId id, size_t operand) const {
  const Facts& source = nodes_[graph_[id].operands[operand]];
  return source.is_member && source.cut.result == cut(id).operands[operand] &&
         takes_elements(id, operand);
}

void SmallNodes::classify(NodeId id) {
  const Node& node = graph_[id];
  const PrimKind kind = info(node.prim).kind;
  Facts& facts = nodes_[id];
  facts.is_literal =
      has_scalar_form(graph_, node) && info(node.prim).can_fail == CanFail::Never &&
      (kind == PrimKind::Source || kind == PrimKind::View || kind == PrimKind::Elementwise) &&
      std::ranges::all_of(node.operands, [&](NodeId x) { return nodes_[x].is_literal; });
  const auto is_pattern = [&](NodeId x) {
    return nodes_[x].has_pattern || (node.prim == Prim::Concat && nodes_[x].is_literal);
  };
  const bool is_cheap = kind == PrimKind::View || node.prim == Prim::Concat ||
                        (kind == PrimKind::Elementwise && info(node.prim).cost == 1);
  facts.has_pattern =
      node.prim == Prim::Iota || (is_cheap && std::ranges::any_of(node.operands, is_pattern));
  if (facts.is_literal) return;
  if (const std::optional<Cut> cut = best_cut(id)) {
    facts.cut = *cut;
    facts.is_member =
        (cut->result != uncut || is(examples(), 1)) && (kind != PrimKind::View || is_passed(id, 0));
  }
  for (size_t i = 0; i < node.operands.size(); ++i) {
    const Facts& source = nodes_[node.operands[i]];
    const bool waits = source.is_member && !(facts.is_member && is_passed(id, i));
    facts.stage = std::max(facts.stage, source.stage + (waits ? 1 : 0));
  }
}

std::vector<std::vector<NodeId>> SmallNodes::groups() const {
  std::vector<NodeId> parents(graph_.size());
  std::iota(parents.begin(), parents.end(), 0);
  const auto root = [&](NodeId id) {
    while (parents[id] != id) id = parents[id] = parents[parents[id]];
    return id;
  };
  for (NodeId id = 0; id < graph_.size(); ++id) {
    for (size_t i = 0; nodes_[id].is_member && i < graph_[id].operands.size(); ++i) {
      const NodeId operand = graph_[id].operands[i];
      if (is_passed(id, i) && nodes_[operand].stage == nodes_[id].stage)
        parents[root(id)] = root(operand);
    }
  }
  std::map<NodeId, std::vector<NodeId>> by_root;
  for (NodeId id = 0; id < graph_.size(); ++id) {
    if (nodes_[id].is_member) by_root[root(id)].push_back(id);
  }
  std::vector<std::vector<NodeId>> found;
  for (auto& [id, members] : by_root) found.push_back(std::move(members));
  return found;
}

Shape likely_examples(const Graph& graph) {
  std::vector<std::pair<Dim, int64_t>> counts;  // How many nodes have each size as their first.
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Shape& shape = graph[id].type().shape;
    const Dim* first = std::ranges::find_if(shape, [](const Dim& size) { return !is(size, 1); });
    if (first == shape.end() || hint(*first) < least_examples) continue;
    const auto known =
        std::ranges::find_if(counts, [&](const auto& count) { return same(count.first, *first); });
    ++(known == counts.end() ? counts.emplace_back(*first, 0) : *known).second;
  }
  std::ranges::sort(counts, std::greater(),
                    [](const auto& count) { return std::pair(count.second, hint(count.first)); });
  Shape sizes;
  for (const auto& [size, count] :
       std::span(counts).first(std::min(counts.size(), most_candidates)))
    sizes.push_back(size);
  std::ranges::sort(sizes, std::greater(), [](const Dim& size) { return hint(size); });
  sizes.push_back(1);
  return sizes;
}

}  // namespace gradfuse::detail::codegen
