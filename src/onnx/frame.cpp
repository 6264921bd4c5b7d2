#include "onnx/call.h"
#include "onnx/operators/table.h"
#include "onnx/reading/source.h"

namespace gradfuse::detail::importer {
namespace {

/// Runs `work`, and adds the node's name to an error of one of these types.
template <class First, class... Rest>
void naming_node(const Step& step, FunctionRef<void()> work) {
  try {
    if constexpr (sizeof...(Rest) == 0) {
      work();
    } else {
      naming_node<Rest...>(step, work);
    }
  } catch (const First& error) {
    throw First(fmt::format("in the node {}: {}", in_quotes(step.name), error.what()));
  }
}

}  // namespace

Frame::Frame(const Network& network, std::span<const Tensor> weights) : values_(network.constants) {
  for (size_t i = 0; i < weights.size(); ++i) {
    const Initializer& weight = network.initializers[network.weights[i]];
    const DType now = weights[i].dtype();
    if (weight.dtype == network.weight_dtype && now != network.weight_dtype)
      recast_ = {weight.dtype, now};
    values_[weight.slot] = Value(weights[i], weight.narrow);
  }
}

ValueList Frame::run(const Block& block, std::span<const Value> inputs) {
  if (inputs.size() != block.inputs.size())
    fail<FormatError>("its graph takes {} inputs, but gets {}", block.inputs.size(), inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (block.inputs[i] != no_slot) values_[block.inputs[i]] = inputs[i];
  }
  for (const Step& step : block.steps) {
    bool has_run = false;
    naming_node<ShapeError, DTypeError, IndexError, FormatError>(step,
                                                                 [&] { has_run = run(step); });
    if (!has_run) run(*step.parts, {});
    for (const Slot slot : step.last_uses) values_[slot] = {};
  }
  ValueList outputs;
  for (const Slot slot : block.outputs) outputs.push_back(in_actual_dtype(values_[slot]));
  return outputs;
}

bool Frame::run(const Step& step) {
  const Operator& op = *step.op;
  // The operations in a loop's body are named after their own nodes.
  // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): the name is a literal.
  const OriginScope origin(Origin{op.name.data(), thread_state.foreign_place});
  ValueList inputs;
  for (size_t i = 0; i < step.inputs.size(); ++i) {
    const Value& value = values_[step.inputs[i]];
    const bool stays = step.is_host_work || is_among(op.inputs.on_host, i);
    inputs.push_back(stays ? value : in_actual_dtype(value));
  }
  const Call call(step, std::move(inputs), this);
  std::optional<Results> results = step.is_host_work ? run_on_host(call) : std::nullopt;
  if (!results) results = op.run(call);
  if (step.parts && results->empty()) return false;
  const ElementType* narrow =
      op.kind == Operator::Kind::Moves && call.has(0) ? call.value(0).narrow() : nullptr;
  for (size_t i = 0; i < step.outputs.size(); ++i) {
    if (!call.wants(i)) continue;
    if (i >= results->size())
      fail<FormatError>("has {} outputs, but gives {}", i + 1, results->size());
    Value& result = (*results)[i];
    values_[step.outputs[i]] = narrow ? result.as_narrow(narrow) : std::move(result);
  }
  return true;
}

Value Frame::in_actual_dtype(const Value& value) const {
  if (!recast_ || !value.is_tensor() || value.narrow() || value.dtype() != recast_->first)
    return value;
  const DType dtype = recast_->second;
  const Tensor x = value.tensor();
  if (itemsize(dtype) > itemsize(x.dtype())) return x.to(dtype);
  // A mask's lowest number has to stay finite, since it is multiplied by zero.
  const FloatInfo limits = finfo(dtype);
  return where(isinf(x), x, clamp(x, limits.min, limits.max)).to(dtype);
}

}  // namespace gradfuse::detail::importer
