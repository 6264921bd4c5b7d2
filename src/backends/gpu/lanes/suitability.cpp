#include "backends/gpu/lanes/suitability.h"

#include <algorithm>

#include "ir/passes.h"

namespace gradfuse::detail::gpu {
namespace {

/// A thread has 255 registers of 32 bits.
constexpr int64_t most_in_registers = 64, most_carried = 160;
/// What one node may compute for each iteration of the longest loop beside it, or else in all.
constexpr int64_t most_elements_of_step = 256, most_products_of_step = 16384;
constexpr int64_t longest_factorized_side = 8;
/// Bounds the time that the driver takes to compile the kernel.
constexpr int64_t most_unrolled_elements = 200'000;

bool calls_loop(const Node& node) {
  return node.callee() && node.callee()->control() && node.callee()->control()->is_loop();
}

class LaneJudge {
 public:
  bool suits(const Graph& graph) {
    int64_t steps = 1;
    for (NodeId id = 0; id < graph.size(); ++id) {
      const Control* control = graph[id].callee() ? graph[id].callee()->control() : nullptr;
      if (control && control->kind == Control::Kind::Scan)
        steps = std::max(steps, hint(control->length) + 1);
    }
    for (NodeId id = 0; id < graph.size(); ++id) {
      if (!(graph[id].callee() ? suits_call(graph[id].as<attr::Call>())
                               : suits_node(graph, graph[id], steps)))
        return false;
    }
    return unrolled_ <= most_unrolled_elements;
  }

 private:
  bool suits_call(const attr::Call& call) {
    if (!call.callee->control() || call.callee->is_closed()) return false;
    const Control control = control_of(call);
    const std::vector<TensorType> outputs = output_types(control.bodies[0]);
    int64_t carried = 0;
    for (const TensorType& type : std::span(outputs).first(control.carries)) {
      if (!fits_registers(type)) return false;
      carried += hint(type.numel());
    }
    return carried <= most_carried &&
           std::ranges::all_of(control.bodies, [&](const Graph& body) { return suits(body); });
  }

  bool suits_node(const Graph& graph, const Node& node, int64_t steps) {
    const PrimKind kind = info(node.prim).kind;
    const auto is_small = [&](NodeId id) { return fits_registers(graph[id].type()); };
    const bool has_small_operands = std::ranges::all_of(node.operands, is_small);
    if (kind == PrimKind::Factorization) {
      return node.prim != Prim::LogDet && has_small_operands &&
             hint(graph[node.operands[0]].type().shape.back()) <= longest_factorized_side;
    }
    const int64_t elements = hint(node.type().numel());
    if (is(node.type().numel(), 0)) return false;
    if (fits_registers(node.type())) unrolled_ += elements;
    if (kind == PrimKind::Source || kind == PrimKind::View || node.prim == Prim::Result)
      return true;
    const int64_t read = hint(graph[node.operands[0]].type().numel());
    if (std::max(elements, kind == PrimKind::Reduction ? read : 0) / steps > most_elements_of_step)
      return false;
    const bool is_wide = itemsize(node.type().dtype) >= 4;
    switch (node.prim) {
      case Prim::Contract:
        return is_wide && read * hint(node.type().shape.back()) / steps <= most_products_of_step;
      case Prim::Scatter: return has_small_operands;
      case Prim::ScatterAdd: return has_small_operands && is_wide;
      case Prim::Gather:
      case Prim::Concat:
      case Prim::Barrier: return true;
      default: return kind != PrimKind::Other;
    }
  }

  int64_t unrolled_ = 0;
};

}  // namespace

bool fits_registers(const TensorType& type) {
  return std::ranges::none_of(type.shape, &Dim::is_symbolic) &&
         hint(type.numel()) <= most_in_registers;
}

bool suits_a_lane(const Graph& graph) {
  return used_symbols(graph).empty() && !graph.outputs.empty() && LaneJudge().suits(graph);
}

bool is_loop_for_lanes(const Graph& function) {
  return find_node(function, calls_loop) && is_real_graph(function) &&
         suits_a_lane(optimize(function));
}

}  // namespace gradfuse::detail::gpu
