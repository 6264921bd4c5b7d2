// The gradient of a lookup is a table of zeros with a few rows added in. Adding such a table to
// another costs the whole table. This pass adds the rows straight to the other, also when a branch
// or a loop makes them: `total + scatter_add(zeros, i, g)` becomes `scatter_add(total, i, g)`.

#include <algorithm>
#include <map>

#include "core/number.h"
#include "ir/passes.h"

namespace gradfuse::detail {
namespace {

/// A smaller table is added in a few vector instructions.
constexpr int64_t least_sparse_elements = 128;
/// A scatter is worth moving if its table has this many elements for each update. Padding must be
/// far sparser, since a scatter takes longer for each element than a concatenation does.
constexpr int64_t least_scatter_sparsity = 2, least_padding_sparsity = 16;

bool is_zeros(const Node& node) {
  return node.prim == Prim::Constant && to_double(node.as<attr::Constant>().value) == 0;
}

const Control* open_control(const Node& node) {
  return node.callee() && !node.callee()->is_closed() ? node.callee()->control() : nullptr;
}

/// If `body` does nothing with an input but add to it, the output that is then the sum.
std::optional<size_t> output_that_adds_to(const Graph& body, size_t input);

/// The same for a loop or a branch.
std::optional<size_t> result_that_adds_to(const Control& control, size_t input) {
  const std::optional<size_t> output = output_that_adds_to(control.bodies[0], input);
  if (!output) return std::nullopt;
  const bool agrees = control.is_loop()
                          ? *output < control.carries && input == control.constants + *output
                          : output == output_that_adds_to(control.bodies.back(), input);
  return agrees ? output : std::nullopt;
}

std::optional<size_t> output_that_adds_to(const Graph& body, size_t input) {
  const std::vector<int> uses = count_uses(body);
  NodeId sum = body.inputs()[input];
  std::optional<size_t> result;  // Set while `sum` is a call.
  for (NodeId id = sum + 1; id < body.size(); ++id) {
    const Node& node = body[id];
    const auto position =
        static_cast<size_t>(std::ranges::find(node.operands, sum) - node.operands.begin());
    if (position == node.operands.size() || (result && node.as<attr::Result>().position != *result))
      continue;
    if (!result && uses[sum] != 1) return std::nullopt;
    const Control* control = open_control(node);
    result = control ? result_that_adds_to(*control, position) : std::nullopt;
    const bool adds = node.prim == Prim::Add || (node.prim == Prim::ScatterAdd && position == 0);
    if (!result && !adds && node.prim != Prim::Result && node.prim != Prim::Reshape)
      return std::nullopt;
    sum = id;
  }
  const auto output = std::ranges::find(body.outputs, sum);
  if (output == body.outputs.end() || uses[sum] != 1) return std::nullopt;
  return output - body.outputs.begin();
}

/// Takes the sums of a graph apart into their terms.
class SumTerms {
 public:
  explicit SumTerms(const Graph& graph)
      : graph_(graph), uses_(count_uses(graph)), has_rows_(graph.size()) {
    for (NodeId id = 0; id < graph.size(); ++id) {
      const TensorType& type = graph[id].type();
      if (!is_floating_point(type.dtype) || hint(type.numel()) < least_sparse_elements) continue;
      has_rows_[id] = adds_rows(id) || std::ranges::any_of(summands(id), [&](NodeId operand) {
                        return opens(operand);
                      });
    }
  }

  /// Whether the node is used once, and is a sum with a term that adds only a few rows.
  bool opens(NodeId id) const { return has_rows_[id] && uses_[id] == 1; }
  bool has_rows(NodeId id) const { return has_rows_[id]; }

  /// The operands that the node passes on or adds up. The order of a sum that the user wrote stays.
  std::span<const NodeId> summands(NodeId id) const {
    const Node& node = graph_[id];
    if (node.origin.operation && !node.origin.backward) return {};
    if (node.prim == Prim::Add) return node.operands;
    const bool passes_on = node.prim == Prim::Reshape || node.prim == Prim::Cast ||
                           (node.prim == Prim::ScatterAdd && adds_rows(id));
    return std::span(node.operands).first(passes_on ? 1 : 0);
  }

  /// Whether the node adds a few rows to its summands.
  bool adds_rows(NodeId id) const {
    const Node& node = graph_[id];
    if (node.prim == Prim::Result) return is_sparse_result(node);
    if (node.origin.operation && !node.origin.backward) return false;
    const auto elements = [&](NodeId value) { return hint(graph_[value].type().numel()); };
    if (node.prim == Prim::ScatterAdd)
      return elements(node.operands[2]) <= elements(id) / least_scatter_sparsity;
    if (node.prim != Prim::Concat) return false;
    int64_t added = 0;
    for (const NodeId part : node.operands) added += is_zeros(graph_[part]) ? 0 : elements(part);
    return added <= elements(id) / least_padding_sparsity;
  }

 private:
  bool is_sparse_result(const Node& node) const {
    const Node& call = graph_[node.operands[0]];
    const size_t position = node.as<attr::Result>().position;
    const Control* control = open_control(call);
    if (!control || (call.origin.operation && !call.origin.backward)) return false;
    if (control->is_loop()) {
      const size_t input = control->constants + position;
      if (position >= control->carries || !is_zeros(graph_[call.operands[input]]) ||
          !result_that_adds_to(*control, input))
        return false;
    }
    std::vector<SumTerms>& bodies = bodies_[node.operands[0]];
    while (bodies.size() < control->bodies.size())
      bodies.emplace_back(control->bodies[bodies.size()]);
    return std::ranges::any_of(bodies, [&](const SumTerms& body) {
      const NodeId output = body.graph_.outputs[position];
      return body.opens(output) || (control->is_loop() && body.graph_[output].prim == Prim::Result);
    });
  }

  const Graph& graph_;
  std::vector<int> uses_;
  std::vector<bool> has_rows_;
  mutable std::map<NodeId, std::vector<SumTerms>> bodies_;
};

/// One sum, while it is being added up again.
struct RunningSum {
  NodeId root;
  /// The whole terms, and the nodes that add rows. Both fall, so that the next to add is last.
  std::vector<NodeId> whole = {}, sparse = {};
  std::optional<NodeId> total = {};
};

class SumRewriter {
 public:
  SumRewriter(const Graph& graph, Decompose decompose)
      : graph_(graph), terms_(graph), decompose_(decompose) {
    std::vector<bool> is_inside(graph.size());
    for (NodeId id = graph.size(); id-- > 0;) {
      if (graph[id].prim == Prim::Add && terms_.has_rows(id) && !is_inside[id])
        take_apart(id, is_inside);
    }
  }

  bool has_work() const { return !sums_.empty(); }

  Graph run() {
    result_.symbols = graph_.symbols;
    for (NodeId id = 0; id < graph_.size(); ++id) {
      const auto sum = sums_.find(id);
      if (results_.contains(id)) {
        renamed_.push_back(add_call(id));
      } else if (sum != sums_.end()) {
        renamed_.push_back(total_before(sum->second, id));
      } else {
        // The parts of a sum are copied too, but nothing uses them. That includes a result which
        // has become a total, and so is replaced by zeros of its old type.
        const TensorType& type = graph_[id].type();
        renamed_.push_back(
            sum_of_.contains(id)
                ? result_.add(Prim::Constant, {}, attr::Constant{type.dtype, type.shape})
                : result_.add_copy(graph_[id], renamed_));
      }
    }
    for (const NodeId output : graph_.outputs) result_.outputs.push_back(renamed_[output]);
    return std::move(result_);
  }

 private:
  void take_apart(NodeId root, std::vector<bool>& is_inside) {
    RunningSum sum{root};
    for (std::vector<NodeId> open = {root}; !open.empty();) {
      const NodeId id = open.back();
      open.pop_back();
      if (id != root && !terms_.opens(id)) {
        if (!is_zeros(graph_[id])) sum.whole.push_back(id);
        continue;
      }
      is_inside[id] = true;
      if (terms_.adds_rows(id)) sum.sparse.push_back(id);
      open.insert(open.end(), terms_.summands(id).begin(), terms_.summands(id).end());
    }
    std::ranges::sort(sum.sparse, std::greater());
    std::ranges::sort(sum.whole, std::greater());
    // A call takes the total so far, which it can do for only one term, and a loop only in its own
    // dtype. Any other result is a whole term.
    std::optional<NodeId> last_call;
    std::erase_if(sum.sparse, [&](NodeId id) {
      if (graph_[id].prim != Prim::Result) return false;
      const NodeId call = graph_[id].operands[0];
      const bool fits = !open_control(graph_[call])->is_loop() ||
                        graph_[id].type().dtype == graph_[root].type().dtype;
      if (std::exchange(last_call, call) == call || !fits) {
        sum.whole.insert(std::ranges::lower_bound(sum.whole, id, std::greater()), id);
        return true;
      }
      results_[call].push_back(id);
      sum_of_[id] = root;
      return false;
    });
    sums_.emplace(root, std::move(sum));
  }

  static NodeId converted(Graph& graph, NodeId id, const TensorType& type, const Origin& origin) {
    const NodeId cast = graph.add(Prim::Cast, {id}, attr::Cast{type.dtype}, origin);
    return graph.add(Prim::Reshape, {cast}, attr::NewShape{type.shape}, origin);
  }

  /// Adds in the terms that come before the node `end`, and returns the total.
  NodeId total_before(RunningSum& sum, NodeId end) {
    const Node& root = graph_[sum.root];
    const TensorType& type = root.type();
    for (; !sum.whole.empty() && sum.whole.back() < end; sum.whole.pop_back()) {
      const NodeId term = converted(result_, renamed_[sum.whole.back()], type, root.origin);
      sum.total = sum.total ? result_.add(Prim::Add, {*sum.total, term}, {}, root.origin) : term;
    }
    NodeId total = sum.total
                       ? *sum.total
                       : result_.add(Prim::Constant, {}, attr::Constant{type.dtype, type.shape});
    for (; !sum.sparse.empty() && sum.sparse.back() < end; sum.sparse.pop_back()) {
      const Node& node = graph_[sum.sparse.back()];
      if (node.prim == Prim::Result) continue;  // Its call has taken the total.
      total = converted(result_, total, {type.dtype, node.type().shape}, root.origin);
      total = converted(result_, add_rows(total, node), type, root.origin);
    }
    return total;
  }

  /// `node` is a scatter, or a concatenation that is mostly zeros.
  NodeId add_rows(NodeId total, const Node& node) {
    const size_t axis = node.attributes().axis();
    const auto add = [&](Prim prim, const NodeIds& operands, const Attributes& attributes) {
      return result_.add(prim, operands, attributes, node.origin);
    };
    const auto scatter = [&](NodeId index, NodeId rows) {
      const NodeId cast =
          add(Prim::Cast, {renamed_[rows]}, attr::Cast{result_[total].type().dtype});
      total = add(Prim::ScatterAdd, {total, index, cast}, attr::Along{axis});
    };
    if (node.prim == Prim::ScatterAdd) scatter(renamed_[node.operands[1]], node.operands[2]);
    Dim start = 0;
    for (size_t i = 0; node.prim == Prim::Concat && i < node.operands.size(); ++i) {
      const Shape& shape = graph_[node.operands[i]].type().shape;
      const Dim first = std::exchange(start, start + shape[axis]);
      if (is_zeros(graph_[node.operands[i]])) continue;
      Shape column;
      column.resize(shape.size(), 1);
      column[axis] = shape[axis];
      NodeId index = add(Prim::Iota, {}, attr::Size{node.type().shape[axis]});
      index = add(Prim::Slice, {index}, attr::Slice{0, first, shape[axis]});
      index = add(Prim::Reshape, {index}, attr::NewShape{column});
      scatter(add(Prim::Expand, {index}, attr::NewShape{shape}), node.operands[i]);
    }
    return total;
  }

  /// Adds a call that takes the totals so far of the sums that its results are terms of.
  NodeId add_call(NodeId id) {
    const Node& call = graph_[id];
    Control control = control_of(call.as<attr::Call>());
    NodeIds operands = call.operands;
    for (NodeId& operand : operands) operand = renamed_[operand];
    for (const NodeId term : results_[id]) {
      RunningSum& sum = sums_.at(sum_of_[term]);
      const size_t position = graph_[term].as<attr::Result>().position;
      const TensorType type{graph_[sum.root].type().dtype, graph_[term].type().shape};
      const NodeId total = converted(result_, total_before(sum, id), type, call.origin);
      if (control.is_loop()) {
        operands[control.constants + position] = total;
        continue;
      }
      operands.push_back(total);
      for (Graph& body : control.bodies) {
        NodeId& output = body.outputs[position];
        const NodeId given = body.add_input(type);
        output = is_zeros(body[output])
                     ? given
                     : body.add(Prim::Add, {given, converted(body, output, type, {})});
      }
    }
    for (Graph& body : control.bodies) {
      if (!control.is_loop()) body = optimize(body, decompose_);
    }
    const NodeId added = add_control(result_, std::move(control), operands, call.origin);
    for (const NodeId term : results_[id]) {
      RunningSum& sum = sums_.at(sum_of_[term]);
      const NodeId total = result_.add(Prim::Result, {added}, graph_[term].attributes());
      sum.total = converted(result_, total, graph_[sum.root].type(), call.origin);
    }
    return added;
  }

  const Graph& graph_;
  SumTerms terms_;
  Decompose decompose_;
  std::map<NodeId, RunningSum> sums_;  // By their roots.
  /// For a call, its results that are terms, and for each of those, the root of its sum.
  std::map<NodeId, std::vector<NodeId>> results_;
  std::map<NodeId, NodeId> sum_of_;
  Graph result_;
  std::vector<NodeId> renamed_;
};

}  // namespace

Graph add_sparse_terms_in_place(Graph graph, Decompose decompose) {
  SumRewriter rewriter(graph, decompose);
  return rewriter.has_work() ? simplify(rewriter.run()) : std::move(graph);
}

}  // namespace gradfuse::detail
