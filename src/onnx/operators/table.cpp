#include "onnx/operators/table.h"

#include "platform/mutex.h"

namespace gradfuse::detail::importer {
namespace {

using OperatorsByName = std::map<std::string_view, Operator>;

OperatorsByName all_operators() {
  OperatorsByName all;
  for (const auto family :
       {elementwise_operators, reduction_operators, shape_operators, indexing_operators,
        factory_operators, product_operators, convolution_operators, pool_operators,
        resize_operators, normalization_operators, attention_operators, recurrent_operators,
        quantization_operators, control_operators, sequence_operators, signal_operators,
        detection_operators}) {
    for (const Operator& op : family()) all.emplace(op.name, op);
  }
  return all;
}

}  // namespace

const Operator* find_operator(std::string_view name) {
  static constinit Lazy<OperatorsByName> lazy;
  const OperatorsByName& all = lazy.get(all_operators);
  const auto found = all.find(name);
  return found == all.end() ? nullptr : &found->second;
}

std::string problem_of(const Step& step) {
  const Operator& op = *step.op;
  if (step.opset < oldest_opset || step.opset > newest_opset) {
    return fmt::format("version {} of the operator set, which is not from {} to {}", step.opset,
                       oldest_opset, newest_opset);
  }
  if (step.inputs.size() < op.inputs.least)
    return fmt::format("{} with fewer than {} inputs", op.name, op.inputs.least);
  const char* refusal = op.refusal ? op.refusal(step) : nullptr;
  return refusal ? fmt::format("{} {}", op.name, refusal) : "";
}

}  // namespace gradfuse::detail::importer
