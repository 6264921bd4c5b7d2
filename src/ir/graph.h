#pragma once

#include <memory>
#include <string>
#include <vector>

#include "core/diagnostics.h"
#include "ir/prim.h"

namespace gradfuse::detail {

using NodeId = uint32_t;
using NodeIds = SmallVector<NodeId, 4>;

struct Node {
  Prim prim;
  NodeIds operands;
  std::shared_ptr<const Attributes> held_attributes;  // Null if the primitive has none.
  TensorType type;
  Origin origin;

  const Attributes& attributes() const;
};

/// A computation as a list of nodes. A node's operands come before it, so every pass is a loop.
class Graph {
 public:
  /// Appends a node, after checking that its operands suit it.
  NodeId add(Prim prim, NodeIds operands, const Attributes& attributes = {},
             const Origin& origin = {});
  NodeId add_input(const TensorType& type);

  /// Appends a copy of another graph's node. `renamed` gives the ids here of that graph's nodes.
  NodeId add_copy(const Node& node, std::span<const NodeId> renamed,
                  const Substitution& sizes = {});

  const Node& operator[](NodeId id) const { return nodes_[id]; }
  NodeId size() const { return static_cast<NodeId>(nodes_.size()); }
  const std::vector<NodeId>& inputs() const { return inputs_; }

  /// The type that `add` would give the node.
  TensorType infer(Prim prim, const NodeIds& operands, const Attributes& attributes) const;

  std::vector<NodeId> outputs;
  /// The symbols that the nodes may use. Whoever runs the graph gives a value for each.
  Shape symbols;

 private:
  std::vector<Node> nodes_;
  std::vector<NodeId> inputs_;
};

/// A graph that a `Call` refers to.
class Subgraph {
 public:
  Subgraph(std::string name, Graph graph) : name_(std::move(name)), graph_(std::move(graph)) {}
  virtual ~Subgraph() = default;

  const std::string& name() const { return name_; }
  const Graph& graph() const { return graph_; }

 private:
  std::string name_;
  Graph graph_;
};

/// The symbols that the graph's nodes use.
Shape used_symbols(const Graph& graph);

/// Whether each node is one of `roots`, or something that they are computed from.
std::vector<bool> ancestors(const Graph& graph, std::span<const NodeId> roots);

/// Raises unless the operands, types, outputs and symbols of the graph are consistent.
void verify(const Graph& graph);

std::string to_string(const Graph& graph);

}  // namespace gradfuse::detail
