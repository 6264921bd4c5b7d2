#pragma once

#include <map>
#include <set>

#include "codegen/scalars/elements.h"
#include "codegen/scalars/small_nodes.h"

namespace gradfuse::detail::codegen {

/// Turns one group of small nodes into a `ScalarProgram`.
class Translation {
 public:
  explicit Translation(const SmallNodes& small)
      : small_(small), graph_(small.graph()), program_{small.examples()} {}
  Translation(const Translation&) = delete;
  Translation& operator=(const Translation&) = delete;

  /// The members must come in order.
  void add_member(NodeId id);
  void add_output(NodeId member);

  const ScalarProgram& program() const { return program_; }
  /// The nodes that the program's ports refer to by position.
  const std::vector<NodeId>& inputs() const { return inputs_; }
  const std::vector<NodeId>& outputs() const { return outputs_; }
  /// The members, and the nodes that were spelt out for them.
  const std::set<NodeId>& nodes() const { return nodes_; }

 private:
  /// The elements of a node, cut along `axis`. `depth` counts the nodes that are being spelt out.
  SmallTensor value(NodeId id, int axis, int depth);
  Scalars compute(NodeId id, const Cut& cut, int depth);
  Scalars positions(int64_t count, int axis);
  Scalars fetch(NodeId id, const SmallTensor& indices);
  Scalars checked(Scalars values, const ScalarProgram::Check& check);
  uint32_t port_for(NodeId id, int axis);

  const SmallNodes& small_;
  const Graph& graph_;
  ScalarProgram program_;
  ScalarBuilder builder_{program_};
  std::map<std::pair<NodeId, int>, Scalars> values_;
  std::map<std::pair<NodeId, int>, uint32_t> ports_;
  std::vector<NodeId> inputs_, outputs_;
  std::set<NodeId> nodes_;
};

}  // namespace gradfuse::detail::codegen
