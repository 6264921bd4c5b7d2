#include "ir/graph.h"

#include <algorithm>

#include "core/number.h"
#include "core/support/recycler.h"
#include "platform/mutex.h"

namespace gradfuse::detail {
namespace {

/// How many of the latest nodes are searched for an equal type or equal attributes to share. The
/// limit keeps the cost of adding a node constant.
constexpr size_t most_neighbours = 32;

/// Shares the `member` of the latest neighbour in which it equals `value`. If there is none, it
/// allocates a copy of `value`.
template <class T>
std::shared_ptr<const T> share(const T& value, std::span<const Node> neighbours,
                               std::shared_ptr<const T> Node::* member) {
  const T* other = nullptr;
  for (size_t i = neighbours.size(); i-- > 0;) {
    const std::shared_ptr<const T>& held = neighbours[i].*member;
    if (!held || held.get() == other) continue;
    if (same(*held, value)) return held;
    other = held.get();
  }
  return std::allocate_shared<T>(Recycler<T>(), value);
}

void check_call(const Graph& caller, const NodeIds& operands, const attr::Call& call) {
  if (!call.callee) fail("a call needs a callee, but got none");
  const Graph& callee = call.callee->graph();
  if (operands.size() != callee.inputs().size() || call.sizes.size() != callee.symbols.size()) {
    fail("{} takes {} values and {} sizes, but got {} and {}", call.callee->name(),
         callee.inputs().size(), callee.symbols.size(), operands.size(), call.sizes.size());
  }
  const Substitution sizes(callee.symbols, call.sizes);
  for (size_t i = 0; i < operands.size(); ++i) {
    const TensorType& declared = callee[callee.inputs()[i]].type();
    const TensorType wanted{declared.dtype, sizes(declared.shape)};
    if (!same(wanted, caller[operands[i]].type())) {
      fail<ShapeError>("input {} of {} must be {}, but got {}", i, call.callee->name(), wanted,
                       caller[operands[i]].type());
    }
  }
}

SmallVector<const TensorType*, 4> operand_types(const Graph& graph, const NodeIds& operands) {
  SmallVector<const TensorType*, 4> types;
  for (const NodeId operand : operands) types.push_back(&graph[operand].type());
  return types;
}

TensorType type_of_result(const Graph& graph, const Node& node, size_t position) {
  if (!has_several_results(node.prim) || position >= node.result_count())
    fail("a result must name an output of a call, but got {}", info(node.prim).name);
  if (node.prim != Prim::Call)
    return result_type(node.prim, operand_types(graph, node.operands), node.attributes(), position);
  const Graph& callee = node.callee()->graph();
  const TensorType& type = callee[callee.outputs[position]].type();
  return {type.dtype, Substitution(callee.symbols, node.as<attr::Call>().sizes)(type.shape)};
}

template <class Ids>
std::string list_nodes(const Ids& ids) {
  std::string text;
  for (const NodeId id : ids) text += fmt::format("{}%{}", text.empty() ? "" : ", ", id);
  return text;
}

/// The bodies of a control follow it, indented.
std::string spell_nodes(const Graph& graph, size_t indent) {
  std::string text;
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    text += fmt::format("{:{}}%{}{} = {}\n", "", indent, id,
                        has_several_results(node.prim) ? "" : ": " + to_string(node.type()),
                        to_string(node));
    const Subgraph* callee = node.callee();
    if (!callee || !callee->control() || callee->is_closed()) continue;
    for (const Graph& body : callee->control()->bodies)
      text += spell_nodes(body, indent + 4) + "\n";
  }
  return text + fmt::format("{:{}}return {}", "", indent, list_nodes(graph.outputs));
}

}  // namespace

std::vector<std::string> operations_of(const Graph& graph, std::span<const NodeId> nodes) {
  std::vector<std::string> names;
  for (const NodeId id : nodes) {
    const Node& node = graph[id];
    const Origin& origin = node.origin;
    std::string name = spell_operation(origin.operation ? origin.operation : info(node.prim).name,
                                       origin.backward);
    if (node.prim == Prim::Call) name = node.callee()->name();
    if (node.prim == Prim::Input) name = "copy";
    if (std::ranges::count(names, name) == 0) names.push_back(std::move(name));
  }
  return names;
}

std::string to_string(const Node& node) {
  return fmt::format("{}{}{}{}", info(node.prim).name, node.operands.empty() ? "" : " ",
                     list_nodes(node.operands), node.attributes());
}

const Attributes& Node::attributes() const {
  static constinit Lazy<Attributes> none;
  return held_attributes ? *held_attributes : none.get();
}

TensorType Graph::infer(Prim prim, const NodeIds& operands, const Attributes& attributes) const {
  for (const NodeId operand : operands) {
    if (operand >= size() || (has_several_results(nodes_[operand].prim) && prim != Prim::Result))
      fail("the operands of {} must be earlier values, but got %{}", info(prim).name, operand);
  }
  if (prim == Prim::Result && operands.size() == 1)
    return type_of_result(*this, nodes_[operands[0]], attributes.as<attr::Result>().position);
  if (prim == Prim::Call) {
    check_call(*this, operands, attributes.as<attr::Call>());
    return {};
  }
  TensorType first = result_type(prim, operand_types(*this, operands), attributes);
  return has_several_results(prim) ? TensorType() : std::move(first);
}

NodeId Graph::add(Prim prim, const NodeIds& operands, const Attributes& attributes,
                  const Origin& origin) {
  if (!has_symbols(attributes))
    return add_checked(prim, operands, attributes, infer(prim, operands, attributes), origin);
  const Attributes own = with_each_size(attributes, [](const Dim& size) { return lasting(size); });
  return add_checked(prim, operands, own, infer(prim, operands, own), origin);
}

NodeId Graph::add_checked(Prim prim, const NodeIds& operands, const Attributes& attributes,
                          const TensorType& type, const Origin& origin) {
  const auto neighbours = std::span(nodes_).last(std::min(nodes_.size(), most_neighbours));
  auto held_attributes =
      info(prim).has_attributes() ? share(attributes, neighbours, &Node::held_attributes) : nullptr;
  auto held_type = share(type, neighbours, &Node::held_type);
  nodes_.emplace_back(prim, operands, std::move(held_attributes), std::move(held_type), origin);
  if (prim == Prim::Input) inputs_.push_back(size() - 1);
  return size() - 1;
}

NodeId Graph::add_input(const TensorType& type) {
  return add(Prim::Input, {}, attr::Input{type.dtype, type.shape});
}

NodeId Graph::add_copy(const Node& node, std::span<const NodeId> renamed,
                       const Substitution& sizes) {
  NodeIds operands;
  for (const NodeId operand : node.operands) operands.push_back(renamed[operand]);
  return sizes.empty()
             ? add(node.prim, operands, node.attributes(), node.origin)
             : add(node.prim, operands, with_sizes(node.attributes(), sizes), node.origin);
}

std::vector<NodeId> Graph::add_results(NodeId node) {
  if (!has_several_results(nodes_[node].prim)) return {node};
  std::vector<NodeId> results(nodes_[node].result_count());
  for (size_t i = 0; i < results.size(); ++i)
    results[i] = add(Prim::Result, {node}, attr::Result{i});
  return results;
}

Shape used_symbols(const Graph& graph) {
  Shape symbols;
  for (NodeId id = 0; id < graph.size(); ++id) {
    for_each_size(graph[id].attributes(), [&](const Dim& size) { collect_symbols(size, symbols); });
  }
  return symbols;
}

std::vector<int> count_uses(const Graph& graph) {
  std::vector<int> uses(graph.size());
  for (const NodeId id : graph.outputs) ++uses[id];
  for (NodeId id = 0; id < graph.size(); ++id) {
    for (const NodeId operand : graph[id].operands) ++uses[operand];
  }
  return uses;
}

std::vector<bool> ancestors(const Graph& graph, std::span<const NodeId> roots) {
  std::vector<bool> reached(graph.size());
  for (const NodeId root : roots) reached[root] = true;
  for (NodeId id = graph.size(); id-- > 0;) {
    if (!reached[id]) continue;
    for (const NodeId operand : graph[id].operands) reached[operand] = true;
  }
  return reached;
}

void verify(const Graph& graph) {
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    const TensorType type = graph.infer(node.prim, node.operands, node.attributes());
    if (!same(type, node.type())) fail("node %{} must be {}, but got {}", id, type, node.type());
  }
  for (const NodeId output : graph.outputs) {
    if (output >= graph.size() || has_several_results(graph[output].prim)) {
      fail("a graph's outputs must be its own values, but got %{}", output);
    }
  }
  for (const Dim& symbol : used_symbols(graph)) {
    if (std::ranges::none_of(graph.symbols, [&](const Dim& s) { return same(s, symbol); })) {
      fail("a graph must declare its symbols, but uses {} beside {}", symbol, graph.symbols);
    }
  }
}

std::string to_string(const Graph& graph) {
  return (graph.symbols.empty() ? "" : fmt::format("symbols {}\n", graph.symbols)) +
         spell_nodes(graph, 0);
}

}  // namespace gradfuse::detail
