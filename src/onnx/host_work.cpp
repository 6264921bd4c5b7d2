// A model's work on shapes. It is done on sizes where there is a rule for that, so that they stay
// symbolic. Otherwise the operator runs at once on real tensors, which fixes the sizes.

#include "core/context.h"
#include "onnx/call.h"
#include "onnx/operators/table.h"
#include "runtime/isolation.h"

namespace gradfuse::detail::importer {
namespace {

/// Runs the operator at once, unseen by captures and tapes, and with no code to generate.
Results run_aside(const Call& call, ValueList inputs) {
  struct OnReference {
    EagerBackend before = std::exchange(this_context().backend, "reference");
    ~OnReference() { this_context().backend = before; }
  };
  const Isolation isolation;
  const OnReference on_reference;
  Results results = call.step().op->run(Call(call.step(), std::move(inputs), nullptr));
  for (Value& result : results) {
    if (result.is_tensor() && !result.is_on_host())
      result = Value::constant(result.tensor(), result.narrow());
  }
  return results;
}

bool has_symbols(std::span<const Value> values) {
  return std::ranges::any_of(
      values, [](const Value& each) { return each.sizes() && each.sizes()->is_symbolic(); });
}

/// An operator that only moves elements is run on their positions, and so keeps symbolic ones.
std::optional<Results> move_sizes(const Call& call) {
  const size_t moved = call.step().op->name == "Concat" ? call.inputs().size() : 1;
  if (!call.step().may_fix_sizes && has_symbols(std::span(call.inputs()).subspan(moved)))
    return std::nullopt;
  const SizeTensor* first = call.value(0).sizes();
  Shape pool;
  ValueList inputs;
  for (const Value& input : call.inputs()) {
    if (inputs.size() >= moved) {
      inputs.push_back(input.exists() ? Value::constant(input.to_real_tensor()) : input);
      continue;
    }
    if (!input.sizes() || input.sizes()->divisor != first->divisor) return std::nullopt;
    SizeTensor positions{int64, input.sizes()->shape};
    for (const Dim& size : input.sizes()->elements) {
      positions.elements.push_back(pool.size());
      pool.push_back(size);
    }
    inputs.push_back(Value(std::move(positions)));
  }
  Results results = run_aside(call, std::move(inputs));
  for (Value& result : results) {
    if (!result.sizes()) return std::nullopt;
    SizeTensor sizes{first->dtype, result.sizes()->shape, {}, first->divisor};
    for (const Dim& position : result.sizes()->elements)
      sizes.elements.push_back(pool[hint(position)]);
    result = Value(std::move(sizes));
  }
  return results;
}

bool are_on_host(const Call& call) {
  const uint32_t types_only = call.step().op->inputs.types_only;
  for (size_t i = 0; i < call.inputs().size(); ++i) {
    if (call.has(i) && !call.value(i).is_on_host() && !is_among(types_only, i)) return false;
  }
  return true;
}

std::optional<Value> by_rule(const Call& call) {
  const auto rule = size_rule(call.step().op->name);
  if (!rule || call.step().outputs.size() != 1) return std::nullopt;
  std::optional<SizeTensor> sizes = rule(call);
  return sizes ? std::optional(Value(std::move(*sizes))) : std::nullopt;
}

}  // namespace

std::optional<Value> constant_result(const Step& step, const std::vector<Value>& constants) {
  if (step.outputs.size() != 1) return std::nullopt;
  ValueList inputs;
  for (const Slot slot : step.inputs) {
    if (slot != no_slot && !constants[slot].exists()) return std::nullopt;
    inputs.push_back(constants[slot]);
  }
  const Call call(step, std::move(inputs), nullptr);
  try {
    if (step.op->name == "Constant") return step.op->run(call)[0];
    return step.is_host_work && are_on_host(call) ? by_rule(call) : std::nullopt;
  } catch (const Error&) {
    return std::nullopt;  // A call that gets to the step raises.
  }
}

std::optional<Results> run_on_host(const Call& call) {
  if (!are_on_host(call)) return std::nullopt;
  if (std::optional<Value> value = by_rule(call)) return Results(std::move(*value));
  const Operator::Kind kind = call.step().op->kind;
  if (kind != Operator::Kind::Moves && kind != Operator::Kind::Small) return std::nullopt;
  if (kind == Operator::Kind::Moves && call.value(0).sizes()) {
    if (std::optional<Results> moved = move_sizes(call)) return moved;
  }
  if (!call.step().may_fix_sizes && has_symbols(call.inputs())) return std::nullopt;
  ValueList inputs;
  for (const Value& input : call.inputs()) {
    // An input that is not on the host only gives its dtype.
    inputs.push_back(input.is_on_host() ? Value::constant(input.to_real_tensor(), input.narrow())
                                        : input);
  }
  return run_aside(call, std::move(inputs));
}

}  // namespace gradfuse::detail::importer
