// Chooses the groups of small nodes that are to run on scalars, and puts calls in their place.

#include "codegen/scalars/scalar_kernel.h"

#include <algorithm>
#include <numeric>

#include "codegen/scalars/translation.h"
#include "ir/ordering.h"
#include "ir/passes.h"

namespace gradfuse::detail::codegen {
namespace {

/// Scalars take longer to compile than loops do, and both costs are estimates. So they have to be
/// this many times cheaper.
constexpr double least_gain = 2;
/// Nor is that time worth it unless all the groups together save this share of the graph's cost.
constexpr double least_share_saved = 0.1;
/// Keeps the time to compile linear in the nodes.
constexpr size_t most_steps_per_node = 96;
/// Fewer nodes make few kernels anyway.
constexpr size_t least_members = 4;
constexpr int64_t least_long_row = 16;

/// A group that has been chosen.
struct ChosenGroup {
  std::vector<NodeId> members, inputs, outputs;
  std::shared_ptr<const ScalarKernel> kernel;
};

/// A graph with the nodes that a translation covers.
Graph excerpt_for(const Graph& graph, const Translation& translation) {
  Graph excerpt;
  std::map<NodeId, NodeId> renamed;
  for (const NodeId input : translation.inputs())
    renamed[input] = excerpt.add_input(graph[input].type());
  for (const NodeId id : translation.nodes()) {
    NodeIds operands = graph[id].operands;
    for (NodeId& operand : operands) operand = renamed.at(operand);
    renamed[id] = excerpt.add(graph[id].prim, operands, graph[id].attributes(), graph[id].origin);
  }
  for (const NodeId output : translation.outputs()) excerpt.outputs.push_back(renamed[output]);
  excerpt.symbols = used_symbols(excerpt);
  return excerpt;
}

/// One round of the search, for one number of examples.
class GroupChooser {
 public:
  GroupChooser(const Graph& graph, const Dim& examples, const ScalarCosts& costs,
               std::vector<double>& node_costs)
      : graph_(graph),
        small_(graph, examples),
        costs_(costs),
        node_costs_(node_costs),
        uses_(count_uses(graph)) {}

  std::vector<ChosenGroup> run() {
    std::vector<std::vector<NodeId>> groups = small_.groups();
    std::erase_if(groups, [&](const auto& members) { return !is_promising(members); });
    if (groups.empty()) return {};
    if (node_costs_.empty()) node_costs_ = costs_.of_nodes(graph_);
    const double least_saved =
        least_share_saved * std::reduce(node_costs_.begin(), node_costs_.end());
    // Translating takes time, so it stops once the groups that are left cannot save enough.
    double left = 0;
    for (const std::vector<NodeId>& members : groups) left += cost_of(members);
    std::vector<ChosenGroup> chosen;
    for (size_t i = 0; i < groups.size() && saved_ + left >= least_saved; ++i) {
      left = std::max(left - cost_of(groups[i]), 0.0);
      if (std::optional<ChosenGroup> group = try_group(groups[i]))
        chosen.push_back(std::move(*group));
    }
    if (saved_ < least_saved) chosen.clear();
    return chosen;
  }

 private:
  double cost_of(const auto& nodes) const {
    double total = 0;
    for (const NodeId id : nodes) total += node_costs_[id];
    return total;
  }

  /// Elementwise work alone already fuses into one kernel, and long rows already fill vectors.
  bool is_promising(const std::vector<NodeId>& members) const {
    const auto splits_kernels = [&](NodeId id) {
      return !is_elementwise(graph_[id].prim) && graph_[id].prim != Prim::Reshape;
    };
    const auto has_long_rows = [&](NodeId id) {
      const int examples = small_.cut(id).result;
      Shape part = small_.part_of(id, examples);
      while (!part.empty() && is(part.back(), 1)) part.pop_back();
      // An axis before that of the examples is no row.
      return std::ssize(part) > std::max(examples, 0) && hint(part.back()) >= least_long_row;
    };
    return members.size() >= least_members && std::ranges::any_of(members, splits_kernels) &&
           2 * std::ranges::count_if(members, has_long_rows) < std::ssize(members);
  }

  /// The members that something else needs. A broadcast is left to that, and is no output.
  std::vector<NodeId> outputs_of(const std::vector<NodeId>& members) const {
    std::map<NodeId, int> inner_uses;
    std::vector<NodeId> outputs;
    for (size_t i = members.size(); i-- > 0;) {
      const Node& node = graph_[members[i]];
      const bool is_needed = inner_uses[members[i]] < uses_[members[i]];
      if (is_needed && node.prim == Prim::Expand) continue;
      if (is_needed) outputs.push_back(members[i]);
      for (const NodeId operand : node.operands) ++inner_uses[operand];
    }
    std::ranges::reverse(outputs);
    return outputs;
  }

  std::optional<ChosenGroup> try_group(const std::vector<NodeId>& members) {
    Translation translation(small_);
    for (const NodeId id : members) {
      translation.add_member(id);
      if (translation.program().steps.size() > most_steps_per_node * members.size())
        return std::nullopt;
    }
    for (const NodeId id : outputs_of(members)) translation.add_output(id);
    const double otherwise = cost_of(translation.nodes());
    const double cost = costs_.of_program(translation.program());
    if (least_gain * cost > otherwise) return std::nullopt;
    saved_ += otherwise - cost;
    return ChosenGroup{members, translation.inputs(), translation.outputs(),
                       std::make_shared<const ScalarKernel>(excerpt_for(graph_, translation),
                                                            translation.program())};
  }

  const Graph& graph_;
  SmallNodes small_;
  const ScalarCosts& costs_;
  std::vector<double>& node_costs_;
  std::vector<int> uses_;
  double saved_ = 0;
};

/// The steps that replace a graph's nodes: those that are still needed, and one for each group,
/// which has the number of its first member. `needed` is set for those.
std::vector<Prerequisites> steps_with_groups(const Graph& graph,
                                             const std::vector<const ChosenGroup*>& group_of,
                                             std::vector<bool>& needed) {
  std::vector<Prerequisites> steps = prerequisites_of(graph);
  std::vector<NodeId> open = graph.outputs;
  for (NodeId id = 0; id < graph.size(); ++id) {
    const ChosenGroup* group = group_of[id];
    if (graph[id].prim == Prim::Input || is_check_to_keep(graph[id]))
      open.push_back(group ? group->members[0] : id);
    if (!group) continue;
    // A broadcast is copied if something outside needs it. No other member is.
    if (graph[id].prim != Prim::Expand) steps[id].needed = {group->members[0]};
    if (id == group->members[0]) steps[id].needed = group->inputs;
  }
  while (!open.empty()) {
    const NodeId id = open.back();
    open.pop_back();
    if (needed[id]) continue;
    needed[id] = true;
    open.insert(open.end(), steps[id].needed.begin(), steps[id].needed.end());
  }
  return steps;
}

/// The graph with a call for each group. `origins` are those of the graph as it is.
ScalarizedGraph with_calls(const Graph& graph, const std::vector<ChosenGroup>& groups,
                           const std::vector<std::vector<NodeId>>& origins) {
  std::vector<const ChosenGroup*> group_of(graph.size());
  for (const ChosenGroup& group : groups) {
    for (const NodeId id : group.members) group_of[id] = &group;
  }
  std::vector<bool> needed(graph.size());
  const std::vector<NodeId> order = in_dependency_order(steps_with_groups(graph, group_of, needed));
  std::vector<std::vector<NodeId>> new_origins;
  const auto origins_of = [&](NodeId id) {
    return origins.empty() ? std::vector{id} : origins[id];
  };
  std::map<NodeId, NodeId> results;
  const auto add_call = [&](Graph& result, const ChosenGroup& group,
                            const std::vector<NodeId>& renamed) {
    NodeIds operands;
    for (const NodeId input : group.inputs) operands.push_back(renamed[input]);
    const NodeId call =
        result.add(Prim::Call, operands, attr::Call{group.kernel, group.kernel->graph().symbols});
    new_origins.emplace_back();
    for (const NodeId member : group.members)
      std::ranges::copy(origins_of(member), std::back_inserter(new_origins.back()));
    for (size_t i = 0; i < group.outputs.size(); ++i) {
      results[group.outputs[i]] = result.add(Prim::Result, {call}, attr::Result{i});
      new_origins.push_back(origins_of(group.outputs[i]));
    }
  };
  Graph replaced =
      rewrite_in_order(graph, order, [&](Graph& result, NodeId id, const auto& renamed) -> NodeId {
        if (!needed[id]) return 0;
        if (group_of[id] && id == group_of[id]->members[0])
          add_call(result, *group_of[id], renamed);
        if (group_of[id] && graph[id].prim != Prim::Expand) return results[id];
        new_origins.push_back(origins_of(id));
        return result.add_copy(graph[id], renamed);
      });
  return {std::move(replaced), std::move(new_origins)};
}

}  // namespace

std::optional<ScalarizedGraph> scalarize(const Graph& graph, const ScalarCosts& costs) {
  std::optional<ScalarizedGraph> found;
  std::vector<double> node_costs;
  if (graph.size() <= least_members) return found;
  for (const Dim& examples : likely_examples(graph)) {
    const Graph& latest = found ? found->graph : graph;
    const std::vector<ChosenGroup> groups = GroupChooser(latest, examples, costs, node_costs).run();
    if (groups.empty()) continue;
    found = with_calls(latest, groups, found ? found->origins : std::vector<std::vector<NodeId>>());
    node_costs.clear();
  }
  return found;
}

}  // namespace gradfuse::detail::codegen
