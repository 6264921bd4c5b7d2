// Reverse mode for a `while`. The forward pass only counts its iterations. The backward pass then
// runs a scan of that length, and so takes memory for the iterations that ran and no more.

#include "autodiff/rules/while_rule.h"

#include <gradfuse/ops/elementwise.h>

#include "autodiff/rules/control_rules.h"
#include "core/number.h"
#include "runtime/capture/functions.h"
#include "runtime/dispatch/values.h"

namespace gradfuse::detail {
namespace {

using List = std::span<const Tensor>;

/// A typical number of iterations, for a loop whose own is not known.
constexpr int64_t typical_iterations = 64;

/// A branch that does one iteration of a `while`, or nothing once its flag is false.
Graph step_while_running(const Control& loop) {
  const size_t flag = loop.constants;
  return capture_graph(input_types(loop.bodies[0]), [&](List in) {
    const Tensors inputs = followed_by(in.subspan(flag, 1), in);
    const Graph go = capture_graph(
        types_of(inputs), [&](List all) { return evaluate(loop.bodies[0], all.subspan(1)); });
    const Graph stay = capture_graph(
        types_of(inputs), [&](List all) { return followed_by(all.subspan(1 + flag), {}); });
    return call_control({Control::Kind::Cond, {go, stay}}, inputs);
  });
}

Tensor iterations_of(const Control& loop, List operands, List results) {
  if (const std::optional<size_t> counter = find_counter(loop))
    return results[*counter] - operands[loop.constants + *counter];
  const Tensor zero = constant({int64}, false);
  return call_control(with_counter(loop), followed_by(operands, {&zero, 1})).back();
}

}  // namespace

std::optional<size_t> find_counter(const Control& loop) {
  const Graph& body = loop.bodies[0];
  for (size_t i = 0; i < loop.carries; ++i) {
    const Node& next = body[body.outputs[i]];
    if (next.prim != Prim::Add || !same(next.type(), TensorType{int64}) ||
        next.operands[0] != body.inputs()[loop.constants + i])
      continue;
    const auto* step = body[next.operands[1]].attributes().find<attr::Constant>();
    if (step && to_double(step->value) == 1) return i;
  }
  return std::nullopt;
}

Control with_counter(Control loop) {
  Graph& body = loop.bodies[0];
  const NodeId count = body.add_input({int64});
  const NodeId one = body.add(Prim::Constant, {}, attr::Constant{int64, {}, int64_t{1}});
  body.outputs.push_back(body.add(Prim::Add, {count, one}));
  ++loop.carries;
  return loop;
}

Control as_scan(const Control& loop, const Dim& length) {
  return {Control::Kind::Scan, {step_while_running(loop)}, loop.constants, loop.carries, length};
}

Tensors pull_back_while(const Control& loop, List operands, List results, const Mask& active,
                        List seeds) {
  const Tensor count = iterations_of(loop, operands, results);
  const Tensors inputs = followed_by({&count, 1}, operands);
  Control sized{.kind = Control::Kind::Sized,
                .length = loop.length,
                .own_size = make_symbol(typical_iterations)};
  sized.bodies.push_back(capture_graph(types_of(inputs), [&](List in) {
    return call_control(as_scan(loop, sized.own_size), in.subspan(1));
  }));
  Mask all_active = active;
  all_active.insert(all_active.begin(), false);
  const Tensors gradients = pull_back_control(sized, inputs, results, all_active, seeds);
  return {gradients.begin() + 1, gradients.end()};
}

}  // namespace gradfuse::detail
