#pragma once

#include "ir/graph.h"

/// Passes from a graph to a graph with the same inputs, outputs and symbols.
namespace gradfuse::detail {

/// Which calls stay calls. Those of nested regions and of opaque functions always do.
enum class Keep : uint8_t {
  Controls,  // And named composites. Transforms work on this form.
  LoopsAndBranches,
  RealComposites,  // The loops, the branches, and the named composites that are real.
};

/// A backend's own ways to compute a call of a named composite. If neither applies, the call is
/// computed in the plain way.
struct Decompose {
  /// It may give a graph with the call's inputs and outputs, in the caller's symbols. Named
  /// composites inside that are computed in the plain way.
  std::optional<Graph> (*to_graph)(const attr::Call& call) = nullptr;
  /// Whether the backend has a kernel for the call, which then stays as it is.
  bool (*has_kernel)(const attr::Call& call) = nullptr;
};

/// Replaces each call that is not to be kept by its callee's nodes. A node with several results is
/// then followed by all of them, in order.
Graph flatten_calls(const Graph& graph, Keep keep = Keep::Controls, Decompose decompose = {});

/// What a backend compiles: flattened and simplified at every depth, with loops that do not repeat
/// work on their constants or stack what nothing reads.
Graph optimize(const Graph& graph, Decompose decompose = {});

/// Whether a node fails for some values of its operands, such as a bad index.
bool can_raise(const Node& node);
/// Whether a node can raise and so has to run even if nothing uses its result, as it would eagerly.
/// That holds for what the user called. It does not hold in a derivative, whose operands the
/// forward pass has checked.
bool is_check_to_keep(const Node& node);
/// Whether each node is an output, a check to keep, or something that those are computed from.
std::vector<bool> live_nodes(const Graph& graph);

/// Drops the nodes that no output needs. Inputs stay, and so do the checks to keep.
Graph remove_dead_nodes(const Graph& graph);

/// A flattened copy of the graph, for a derivative that computes the forward pass again. Its nodes
/// are marked as repeated, so unused checks can be dropped: the forward pass has made them.
Graph as_repetition(const Graph& graph);
Control as_repetition(Control control);

/// Merges equal nodes, folds views and constants, and drops what only derivatives care about. It
/// never changes a NaN, an infinity or the sign of a zero. The graph must be flattened.
Graph simplify(const Graph& graph);

/// If the only use of a matrix product or a convolution is to transpose or slice it, this
/// transposes or slices the operands instead, where it can.
Graph move_views_to_operands(const Graph& graph);

/// These move nodes that depend only on a loop's constants into `outer`, and add their values to
/// the loop's `operands`. The first takes all that do real work. The second takes the tables that
/// the body looks up. It comes before differentiation, so that the gradient of each lookup adds to
/// one such table, which is pulled back only once.
void hoist_invariant_work(Control& loop, NodeIds& operands, Graph& outer);
void hoist_tables(Control& loop, NodeIds& operands, Graph& outer);

/// Makes one loop of two that start from the same carries, if one repeats all that the other does
/// to them. The graph must be simplified.
Graph merge_loops(Graph graph);

/// Adds the gradients of lookups and of small slices straight to the sums that they are terms of,
/// so that none costs a whole table. This reorders those sums. Its bodies must be optimised.
Graph add_sparse_terms_in_place(Graph graph, Decompose decompose);

/// Adds a call of a control, whose sizes are in the graph's own symbols. Only backends can take
/// such a call: the runtime's callees are regions.
NodeId add_control(Graph& graph, Control control, const NodeIds& operands, const Origin& origin);

/// The graph with other sizes for its symbols. It declares those symbols that it then uses.
Graph with_sizes(const Graph& graph, const Substitution& sizes);

/// The skeleton of a pass. It starts a new graph with the same symbols, and calls `rewrite(result,
/// id, renamed)` for each old node in order. That adds any nodes to `result`, and returns the id
/// that replaces the old one. `renamed` holds the replacements so far.
template <class Rewrite>
Graph rewrite_nodes(const Graph& graph, const Rewrite& rewrite) {
  Graph result;
  result.symbols = graph.symbols;
  std::vector<NodeId> renamed;
  for (NodeId id = 0; id < graph.size(); ++id) renamed.push_back(rewrite(result, id, renamed));
  for (const NodeId output : graph.outputs) result.outputs.push_back(renamed[output]);
  return result;
}

}  // namespace gradfuse::detail
