#include <gradfuse/control_flow.h>

#include <ranges>

#include "core/stop.h"
#include "core/tensor_state.h"
#include "onnx/operators/table.h"

namespace gradfuse::detail::importer {
namespace {

using TensorList = std::vector<Tensor>;

/// Leaves a loop or a branch of gradfuse whose values do not keep their kind and shape.
struct ChangesShape {};

TensorList as_tensor_list(std::span<const Value> values) {
  TensorList tensors;
  for (const Value& value : values) {
    if (!value.is_tensor() || value.narrow()) throw ChangesShape();
    tensors.push_back(value.tensor());
  }
  return tensors;
}

Results run_if(const Call& call) {
  const auto branch = [&](bool holds) {
    return call.frame().run(call.block(holds ? "then_branch" : "else_branch"), {});
  };
  if (!call.value(0).is_on_host() && is_tracer(call[0])) {
    try {
      return cond(
          reshape(call[0], {}), [&] { return as_tensor_list(branch(true)); },
          [&] { return as_tensor_list(branch(false)); });
    } catch (const ChangesShape&) {  // NOLINT(bugprone-empty-catch)
    } catch (const ShapeError&) {    // NOLINT(bugprone-empty-catch)
      // The branches differ, or one of them does not suit these sizes, so the condition is read.
    }
  }
  return branch(call.size(0) != 0);
}

/// A `Loop` node. Its body takes the step's number, the condition and the carried values, and gives
/// the condition, the carried values, and values to stack.
class LoopRun {
 public:
  explicit LoopRun(const Call& call)
      : call_(call), body_(call.block("body")), carried_(call.inputs().size() - 2) {
    if (body_.outputs.size() <= carried_) fail<FormatError>("its body has too few outputs");
    first_.push_back(call.has(1) ? call.value(1) : Value(SizeTensor{bool_, {}, {1}}));
    first_.append(call.inputs().begin() + 2, call.inputs().end());
  }

  Results run() const {
    const bool stacks = body_.outputs.size() > 1 + carried_;
    try {
      if (body_.wants_inputs_on_host) return unrolled();
      if (call_.has(0) && never_breaks() && (stacks || call_.value(0).is_on_host()))
        return counted();
      return stacks ? unrolled() : conditional();
    } catch (const ChangesShape&) {
      return unrolled();
    }
  }

 private:
  bool never_breaks() const {
    if (!call_.has(1)) return true;
    const auto is_true = [](const Value& value) { return value.number() == Number(true); };
    Slot slot = body_.outputs[0];
    for (const Step& step : std::views::reverse(body_.steps)) {
      if (step.op->name == "Identity" && step.outputs == std::vector{slot}) slot = step.inputs[0];
    }
    return is_true(first_[0]) && ((body_.inputs.size() > 1 && slot == body_.inputs[1]) ||
                                  is_true(call_.frame().value(slot)));
  }

  /// `state` has the condition and the carried values.
  ValueList step(const Value& number, std::span<const Value> state) const {
    ValueList inputs = {number};
    inputs.append(state.begin(), state.end());
    return call_.frame().run(body_, inputs);
  }

  /// The next state, and then the values to stack.
  TensorList traced_step(const Tensor& number, const TensorList& state) const {
    TensorList next = as_tensor_list(step(number, ValueList(state.begin(), state.end())));
    next[0] = call_.has(1) ? reshape(next[0], state[0].shape()) : state[0];
    for (size_t i = 0; i < state.size(); ++i) {
      if (next[i].shape() != state[i].shape()) throw ChangesShape();
    }
    return next;
  }

  Results counted() const {
    const auto each = [&](const TensorList& state, const Tensor& number) {
      const TensorList next = traced_step(number, state);
      const auto middle = next.begin() + std::ssize(state);
      return std::pair(TensorList(next.begin(), middle), TensorList(middle, next.end()));
    };
    auto [last, stacked] =
        scan(each, as_tensor_list(first_), arange(std::max<Dim>(call_.size(0), 0)));
    stacked.insert(stacked.begin(), last.begin() + 1, last.end());
    return stacked;
  }

  Results conditional() const {
    using State = std::pair<Tensor, TensorList>;
    const auto goes_on = [&](const State& state) {
      const Tensor holds = reshape(state.second[0], {});
      return call_.has(0) ? holds & (state.first < reshape(call_[0], {})) : holds;
    };
    const auto each = [&](const State& state) {
      return State(state.first + 1, traced_step(state.first, state.second));
    };
    const TensorList last =
        while_loop(goes_on, each, State(zeros({}, {int64}), as_tensor_list(first_))).second;
    return TensorList(last.begin() + 1, last.end());
  }

  Results unrolled() const {
    const int64_t most = call_.has(0) ? call_.size(0).specialize() : INT64_MAX;
    ValueList state = first_;
    std::vector<TensorList> stacked(body_.outputs.size() - state.size());
    for (int64_t i = 0; i < most && (!call_.has(1) || state[0].to_sizes() != Shape{0}); ++i) {
      poll_stop();
      const ValueList next = step(Value(SizeTensor{int64, {}, {i}}), state);
      state = {next.begin(), next.begin() + state.size()};
      for (size_t k = 0; k < stacked.size(); ++k)
        stacked[k].push_back(next[state.size() + k].tensor());
    }
    Results results = ValueList(state.begin() + 1, state.end());
    for (size_t k = 0; k < stacked.size(); ++k) {
      // With no steps, only the body can tell the dtype and the shape.
      const auto none_of = [&] {
        return narrow(unsqueeze(step(zeros({}, {int64}), state)[state.size() + k].tensor(), 0), 0,
                      0, 0);
      };
      results.push_back(stacked[k].empty() ? none_of() : stack(stacked[k]));
    }
    return results;
  }

  const Call& call_;
  const Block& body_;
  size_t carried_;
  /// The condition and the carried values before the first step.
  ValueList first_;
};

Results run_scan(const Call& call) {
  const Block& body = call.block("body");
  const auto sliced = static_cast<size_t>(call.integer("num_scan_inputs"));
  TensorList first = call.tensors(), slices;
  if (sliced > first.size() || body.outputs.size() < first.size() - sliced)
    fail<FormatError>("its body does not suit its {} inputs", first.size());
  const size_t carried = first.size() - sliced, stacked = body.outputs.size() - carried;
  const Axes input_axes = call.integers("scan_input_axes", sliced, 0);
  const Axes reversed_inputs = call.integers("scan_input_directions", sliced, 0);
  for (size_t i = 0; i < sliced; ++i) {
    const Tensor x = movedim(first[carried + i], input_axes[i], 0);
    slices.push_back(reversed_inputs[i] != 0 ? flip(x, 0) : x);
  }
  first.resize(carried);
  const auto each = [&](const TensorList& state, const TensorList& now) {
    ValueList inputs(state.begin(), state.end());
    inputs.append(now.begin(), now.end());
    std::pair<TensorList, TensorList> next;
    for (const Value& output : call.frame().run(body, inputs))
      (next.first.size() < carried ? next.first : next.second).push_back(output.tensor());
    return next;
  };
  auto [results, outputs] = scan(each, first, slices);
  const Axes output_axes = call.integers("scan_output_axes", stacked, 0);
  const Axes reversed_outputs = call.integers("scan_output_directions", stacked, 0);
  for (size_t i = 0; i < stacked; ++i)
    results.push_back(
        movedim(reversed_outputs[i] != 0 ? flip(outputs[i], 0) : outputs[i], 0, output_axes[i]));
  return results;
}

}  // namespace

Operators control_operators() {
  using enum Operator::Kind;
  return {
      {"If", run_if, Other, {.better_on_host = at(0)}},
      {"Loop",
       [](const Call& call) { return LoopRun(call).run(); },
       Other,
       {.least = 2, .better_on_host = at(0, 1)}},
      {"Scan",
       run_scan,
       Other,
       {},
       [](const Step& step) { return step.opset < 9 ? "before version 9" : nullptr; }},
  };
}

}  // namespace gradfuse::detail::importer
