#include "solvers/signals.h"

#include <gradfuse/ops.h>

#include <numbers>

#include "autodiff/activity.h"
#include "ir/passes.h"

namespace gradfuse::detail {
namespace {

using SignalKind = Signals::Kind;

std::optional<SignalKind> kind_of_wave(Prim prim) {
  using enum Prim;
  if (prim == Sin || prim == Cos || prim == Tanh || prim == Erf || prim == Sigmoid)
    return SignalKind::Bounded;
  if (prim == Exp || prim == Expm1 || prim == Sinh || prim == Cosh) return SignalKind::Unbounded;
  return std::nullopt;
}

bool has_steps(const Node& node) {
  using enum Prim;
  return !is_inexact(node.type().dtype) || node.prim == Floor || node.prim == Round ||
         node.prim == FloorDivide;
}

/// A function of time alone is a signal unless it is a polynomial in its operands.
std::optional<SignalKind> kind_in_time(const Graph& graph, const Node& node) {
  using enum Prim;
  const Prim prim = node.prim;
  if (prim != Result && (info(prim).kind != PrimKind::Elementwise ||
                         !is_floating_point(graph[node.operands[0]].type().dtype)))
    return std::nullopt;
  if (has_steps(node)) return SignalKind::Switch;
  if (prim == Cast || prim == Neg || prim == Add || prim == Sub || prim == Mul || prim == Div)
    return std::nullopt;
  return kind_of_wave(prim).value_or(SignalKind::Unbounded);
}

/// The nodes that depend on the state through a jump or a pole. Those turn its rounding errors into
/// large changes, as in the heading of a body at rest, and no step could follow them.
Mask noisy_nodes(const Graph& graph, const Mask& in_state) {
  using enum Prim;
  Mask noisy(graph.size());
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    const Prim prim = node.prim;
    if (!in_state[id]) continue;
    noisy[id] = has_several_results(prim) || has_steps(node) || prim == Remainder ||
                prim == Atan2 || prim == Log || prim == Log2 || prim == Pow ||
                (prim == Div && in_state[node.operands[1]]) ||
                std::ranges::any_of(node.operands, [&](NodeId operand) { return noisy[operand]; });
  }
  return noisy;
}

/// The rounding errors of 16 bits would pass for roughness. A complex value has real parts.
bool can_be_signal(const Node& node) {
  if (has_several_results(node.prim)) return false;
  const DType dtype = node.type().dtype;
  return !is_inexact(dtype) || dtype == float32 || dtype == float64;
}

Mask dependent_on_input(const Graph& graph, size_t input) {
  Mask inputs(graph.inputs().size());
  inputs[input] = true;
  return dependent_nodes(graph, inputs);
}

struct Signal {
  NodeId node;
  SignalKind kind;
};

/// The value whose sign decides what a node gives, if there is one. It may be added to the graph.
std::optional<NodeId> deciding_value(Graph& graph, NodeId id) {
  using enum Prim;
  const Prim prim = graph[id].prim;
  const NodeIds operands = graph[id].operands;
  if (prim == Abs || prim == Relu) return operands[0];
  if (prim != Less && prim != LessEqual && prim != Maximum && prim != Minimum) return std::nullopt;
  return graph.add(Sub, operands);
}

/// The graph takes the time and the state.
std::vector<Signal> find_signals(Graph& graph) {
  const Mask in_time = dependent_on_input(graph, 0), in_state = dependent_on_input(graph, 1);
  const Mask needed = ancestors(graph, graph.outputs), noisy = noisy_nodes(graph, in_state);
  const auto is_clean = [&](NodeId id) { return !noisy[id] && can_be_signal(graph[id]); };
  const auto varies = [&](NodeId id) { return in_time[id] || in_state[id]; };
  std::vector<Signal> found;
  for (NodeId id = 0; id < needed.size(); ++id) {
    if (!needed[id] || !varies(id)) continue;
    const Node node = graph[id];
    const auto kind = !is_clean(id)  ? std::nullopt
                      : in_state[id] ? kind_of_wave(node.prim)
                                     : kind_in_time(graph, node);
    if (kind) {
      found.push_back({id, *kind});
    } else if (node.prim == Prim::Div) {
      // The numerator may be the factor that hides the quotient.
      const NodeId divisor = node.operands[1];
      if (varies(divisor) && is_clean(divisor)) found.push_back({divisor, SignalKind::Unbounded});
    } else if (in_state[id] && std::ranges::all_of(node.operands, is_clean)) {
      if (const auto value = deciding_value(graph, id))
        found.push_back({*value, SignalKind::Crossing});
    }
  }
  return found;
}

/// The extrema of the fourth Chebyshev polynomial. No period fits all their gaps, and this sum of
/// the values there is zero for a cubic.
constexpr std::array<double, 5> sample_shares = {0, 0.5 - std::numbers::sqrt2 / 4, 0.5,
                                                 0.5 + std::numbers::sqrt2 / 4, 1};
constexpr std::array<double, 5> sample_weights = {1, -2, 2, -2, 1};

/// A NaN counts for nothing in these three, since a `where` may drop it.
Tensor any_switch(const std::vector<Tensor>& samples) {
  Tensor found = zeros({}, {bool_});
  for (const Tensor& x : std::span(samples).subspan(1))
    found = logical_or(found, any(logical_or(x<samples[0], x> samples[0])));
  return found;
}

/// How far a step goes across zero, which is next to nothing for rounding errors. It takes the
/// mean, since some of a network's many units cross in any step.
Tensor extent_of_crossing(const Tensor& first, const Tensor& last) {
  return mean(where(first * last < 0, minimum(abs(last - first), 1), 0));
}

Tensor roughness_of(const std::vector<Tensor>& samples, SignalKind kind) {
  if (samples[0].numel() == 0) return zeros({}, {samples[0].dtype()});
  if (kind == SignalKind::Crossing) return extent_of_crossing(samples.front(), samples.back());
  Tensor total = zeros_like(samples[0]);
  for (size_t i = 0; i < samples.size(); ++i) {
    const Tensor& x = samples[i];
    // The quotient is smooth at a pole, the same for `1 / x`, and still once `x` has run away.
    total = total + sample_weights[i] * (kind == SignalKind::Bounded ? x : x / (1 + x * x));
  }
  return amax(where(isnan(total), 0, minimum(abs(total), 1)));
}

}  // namespace

Signals::Signals(const PureFunction& function)
    : function_(function),
      graph_(flatten_calls(function.captured().graph, Keep::LoopsAndBranches)) {
  std::vector<NodeId> outputs;
  for (const auto& [node, kind] : find_signals(graph_)) {
    outputs.push_back(node);
    kinds_.push_back(kind);
  }
  graph_.outputs = std::move(outputs);
  graph_ = as_repetition(graph_);
}

Signals::Change Signals::between(const Tensor& t0, const Tensor& y0, const Tensor& t1,
                                 const Tensor& y1) const {
  Change found;
  if (kinds_.empty()) return found;
  const DType time_dtype = graph_[graph_.inputs()[0]].type().dtype;
  std::vector<std::vector<Tensor>> samples(kinds_.size());
  for (const double share : sample_shares) {
    // The ends are the very tensors, so that the compiler can share work with the step.
    const auto along = [&](const Tensor& a, const Tensor& b) {
      return share == 0 ? a : share == 1 ? b : a + share * (b - a);
    };
    const std::array point{along(t0, t1).to(time_dtype), along(y0, y1)};
    const Tensors values = evaluate(graph_, function_.inputs_for(point));
    for (size_t i = 0; i < values.size(); ++i) samples[i].push_back(detach(values[i]));
  }
  for (size_t i = 0; i < kinds_.size(); ++i) {
    const bool is_switch = kinds_[i] == Kind::Switch;
    const Tensor own =
        is_switch ? any_switch(samples[i]) : roughness_of(samples[i], kinds_[i]).to(y0.dtype());
    Tensor& all = is_switch ? found.switches : found.roughness;
    all = all.defined() ? maximum(all, own) : own;
  }
  return found;
}

}  // namespace gradfuse::detail
