#include "backends/gpu/passes.h"

#include <algorithm>

#include "backends/gpu/lanes/suitability.h"
#include "core/number.h"
#include "ir/passes.h"

namespace gradfuse::detail::gpu {
namespace {

const Control* open_control(const Node& node) {
  return node.callee() && !node.callee()->is_closed() ? node.callee()->control() : nullptr;
}

NodeIds renamed_operands(const Node& node, std::span<const NodeId> renamed) {
  NodeIds operands = node.operands;
  for (NodeId& operand : operands) operand = renamed[operand];
  return operands;
}

/// A graph of one node, whose operands have lost their first `dropped` axes.
Graph alone(const Graph& graph, const Node& node, size_t dropped = 0) {
  Graph own;
  NodeIds inputs;
  for (const NodeId operand : node.operands) {
    const TensorType& type = graph[operand].type();
    inputs.push_back(
        own.add_input({type.dtype, Shape(type.shape.begin() + dropped, type.shape.end())}));
  }
  own.outputs = own.add_results(own.add(node.prim, inputs, node.attributes(), node.origin));
  return own;
}

bool has_mapped_loop(const Graph& graph) {
  const auto is_mapped_loop = [](const Node& node) {
    return open_control(node) && open_control(node)->per_example;
  };
  return find_node(graph, is_mapped_loop) != nullptr;
}

/// A warp takes a cumulative sum along a row step by step. So a very long row is cut into chunks,
/// to which the sums of the earlier chunks are then added.
NodeId sum_in_chunks(Graph& graph, const Node& node, NodeId x) {
  constexpr int64_t chunk = 2048;
  const auto add = [&](Prim prim, const NodeIds& operands, const Attributes& attributes = {}) {
    return graph.add(prim, operands, attributes, node.origin);
  };
  const auto& [own_dtype, shape, device] = node.type();
  const size_t axis = node.attributes().axis();
  const DType dtype = is_floating_point(own_dtype) ? float64 : own_dtype;
  const auto with_zeros = [&](NodeId value, const Dim& count, bool are_first) {
    Shape zeros = graph[value].type().shape;
    const Dim length = std::exchange(zeros[axis], count);
    const NodeId part =
        add(Prim::Constant, {}, attr::Constant{dtype, zeros, convert(false, dtype)});
    return are_first ? add(Prim::Concat, {part, value}, attr::Concat{axis, {count, length}})
                     : add(Prim::Concat, {value, part}, attr::Concat{axis, {length, count}});
  };
  const Dim chunks = divide_up(shape[axis], chunk);
  const NodeId padded =
      with_zeros(add(Prim::Cast, {x}, attr::Cast{dtype}), chunks * chunk - shape[axis], false);
  Shape cut = shape;
  cut[axis] = chunks;
  cut.insert_at(axis + 1, chunk);
  const NodeId within =
      add(Prim::CumSum, {add(Prim::Reshape, {padded}, attr::NewShape{cut})}, attr::Along{axis + 1});
  const NodeId totals =
      add(Prim::CumSum, {add(Prim::Slice, {within}, attr::Slice{axis + 1, chunk - 1, 1})},
          attr::Along{axis});
  const NodeId before =
      add(Prim::Slice, {with_zeros(totals, 1, true)}, attr::Slice{axis, 0, chunks});
  const NodeId sums = add(Prim::Add, {within, add(Prim::Expand, {before}, attr::NewShape{cut})});
  const NodeId whole = add(Prim::Reshape, {sums}, attr::NewShape{graph[padded].type().shape});
  return add(Prim::Cast, {add(Prim::Slice, {whole}, attr::Slice{axis, 0, shape[axis]})},
             attr::Cast{own_dtype});
}

class GpuPasses {
 public:
  explicit GpuPasses(const Backend& host) : host_(host) {}

  /// Sets apart the loops that `vmap` has marked. It comes before `optimize`, which would inline
  /// them.
  Graph with_mapped_loops(const Graph& graph) const {
    return rewrite_nodes(graph, [&](Graph& result, NodeId id, const auto& renamed) {
      const Node& node = graph[id];
      const Control* given = open_control(node);
      if (!given || (!given->per_example && std::ranges::none_of(given->bodies, has_mapped_loop)))
        return result.add_copy(node, renamed);
      Control control = control_of(node.as<attr::Call>());
      const NodeIds operands = renamed_operands(node, renamed);
      if (const PerExample* function = control.per_example.get()) {
        Graph own = optimize(function->graph);
        if (suits_a_lane(own))
          return set_apart(result, node, operands, control.bodies[0],
                           PerExample{std::move(own), function->mapped});
      }
      for (Graph& body : control.bodies) body = with_mapped_loops(body);
      return add_control(result, std::move(control), operands, node.origin);
    });
  }

  /// For an optimised graph.
  Graph with_own_kernels(const Graph& graph) const {
    return rewrite_nodes(graph, [&](Graph& result, NodeId id, const auto& renamed) {
      const Node& node = graph[id];
      const NodeIds operands = renamed_operands(node, renamed);
      if (open_control(node)) return add_loop_or_branch(result, graph, node, operands);
      const auto is_empty = [&](NodeId x) { return is(graph[x].type().numel(), 0); };
      if (std::ranges::any_of(node.operands, is_empty)) return result.add_copy(node, renamed);
      if (info(node.prim).kind == PrimKind::Factorization && node.prim != Prim::LogDet)
        return add_factorization(result, graph, node, operands);
      if (node.prim == Prim::CumSum) {
        const int64_t length = hint(node.type().shape[node.attributes().axis()]);
        if (length >= 32768 && hint(node.type().numel()) / length < 256)
          return sum_in_chunks(result, node, operands[0]);
      }
      return result.add_copy(node, renamed);
    });
  }

 private:
  NodeId set_apart(Graph& result, const Node& node, const NodeIds& operands, Graph graph,
                   std::optional<PerExample> lanes) const {
    graph.symbols = used_symbols(graph);
    const auto callee = std::make_shared<const SetApart>(std::move(graph), host_, std::move(lanes));
    return result.add(Prim::Call, operands, attr::Call{callee, callee->graph().symbols},
                      node.origin);
  }

  /// One thread runs a loop or a branch on small tensors sooner than the CPU could launch its
  /// steps.
  NodeId add_loop_or_branch(Graph& result, const Graph& graph, const Node& node,
                            const NodeIds& operands) const {
    const Graph own = alone(graph, node);
    if (suits_a_lane(own))
      return set_apart(result, node, operands, own,
                       PerExample{own, std::vector<bool>(operands.size())});
    Control control = control_of(node.as<attr::Call>());
    for (Graph& body : control.bodies) body = with_own_kernels(body);
    return add_control(result, std::move(control), operands, node.origin);
  }

  NodeId add_factorization(Graph& result, const Graph& graph, const Node& node,
                           const NodeIds& operands) const {
    const Graph of_one = alone(graph, node, graph[node.operands[0]].type().rank() - 2);
    std::optional<PerExample> lanes;
    if (suits_a_lane(of_one)) lanes = {of_one, std::vector(operands.size(), true)};
    const NodeId call = set_apart(result, node, operands, alone(graph, node), std::move(lanes));
    return has_several_results(node.prim) ? call : result.add_results(call)[0];
  }

  const Backend& host_;
};

}  // namespace

Graph optimize_for_gpu(const Graph& graph, const Backend& host) {
  const GpuPasses passes(host);
  return passes.with_own_kernels(optimize(passes.with_mapped_loops(flatten_calls(graph))));
}

}  // namespace gradfuse::detail::gpu
