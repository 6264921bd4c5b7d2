#include "autodiff/tape/foreign_operation.h"

#include "autodiff/sweep.h"
#include "autodiff/tape/tape.h"
#include "ops/catalog/catalog.h"
#include "runtime/capture/functions.h"
#include "runtime/dispatch/apply.h"

namespace gradfuse {
namespace detail {
namespace {

using List = std::span<const Tensor>;

bool is_tensor(const Tensor& input) { return input.defined() && !state_of(input).source.number; }

/// `inputs`, with `values` in the places of the `tensors_among` them.
std::vector<Tensor> with_tensors(std::vector<Tensor> inputs, List values) {
  auto next = values.begin();
  for (Tensor& input : inputs) {
    if (is_tensor(input)) input = *next++;
  }
  return inputs;
}

/// Raises unless there is one of `given` for each of `models`, undefined or of its type.
void check_like(List given, List models, std::string_view role, std::string_view of) {
  if (given.size() != models.size())
    fail<ShapeError>("{} needs {} {}s, but got {}", of, models.size(), role, given.size());
  for (size_t i = 0; i < given.size(); ++i) {
    if (!given[i].defined()) continue;
    const TensorType& type = type_of(models[i]);
    if (given[i].dtype() != type.dtype)
      fail<DTypeError>("{} {} of {} must be {}, but got {}", role, i, of, type, type_of(given[i]));
    if (given[i].shape() != type.shape)
      fail<ShapeError>("{} {} of {} must be {}, but got {}", role, i, of, type, type_of(given[i]));
  }
}

}  // namespace

Tensors tensors_among(List inputs) {
  Tensors tensors;
  for (const Tensor& input : inputs) {
    if (is_tensor(input)) tensors.push_back(input);
  }
  return tensors;
}

Attributes ForeignOperation::call(std::string name, List inputs, List outputs,
                                  BackwardFunction backward, Forward forward) {
  Graph graph = declaration(types_of(inputs), types_of(outputs));
  const Shape symbols = graph.symbols = used_symbols(graph);
  return attr::Call{std::make_shared<const ForeignOperation>(
                        std::move(name), std::move(graph), std::move(backward), std::move(forward)),
                    symbols};
}

Attributes ForeignOperation::call(const OpTrace& trace) {
  catalog_row(trace.name);
  const auto own = std::make_shared<const OpTrace>(trace);
  const auto backward = [own](const std::vector<Tensor>& upstream,
                              const std::vector<Tensor>& outputs, List inputs) {
    const std::vector<Tensor> all = backward_of(own->name, upstream, outputs,
                                                with_tensors(own->inputs, inputs), own->attributes);
    std::vector<Tensor> gradients;
    for (size_t i = 0; i < all.size(); ++i) {
      if (is_tensor(own->inputs[i])) gradients.push_back(all[i]);
    }
    return gradients;
  };
  return call(trace.name, tensors_among(trace.inputs), trace.outputs, backward, [own](List inputs) {
    return apply_by_name(own->name, with_tensors(own->inputs, inputs), own->attributes);
  });
}

Tensors ForeignOperation::pull_back(List inputs, List outputs, List seeds) const {
  std::vector<Tensor> upstream;
  for (size_t i = 0; i < seeds.size(); ++i)
    upstream.push_back(or_zeros(seeds[i], type_of(outputs[i])));
  const std::vector<Tensor> gradients =
      backward_(upstream, {outputs.begin(), outputs.end()}, {inputs.begin(), inputs.end()});
  check_like(gradients, inputs, "gradient", name());
  return {gradients.begin(), gradients.end()};
}

Attributes ForeignOperation::as_plain_call() const {
  if (!forward_)
    fail<AutodiffError>("{} was computed elsewhere, so the tape cannot compute it again", name());
  Graph computed = capture_graph(input_types(graph()), [&](List inputs) {
    const std::vector<Tensor> outputs = forward_(inputs);
    return Tensors(outputs.begin(), outputs.end());
  });
  const Shape symbols = computed.symbols;
  return attr::Call{std::make_shared<const Region>(name(), std::move(computed), eager_backend()),
                    symbols};
}

}  // namespace detail

using namespace detail;

std::vector<Tensor> backward_of(const std::string& name, const std::vector<Tensor>& upstream,
                                const std::vector<Tensor>& outputs,
                                const std::vector<Tensor>& inputs, const OpAttributes& attributes,
                                Location where) {
  const OpScope op("backward_of", where);
  const TransformTape tape;
  std::vector<Tensor> arguments = inputs;
  std::vector<tree::Leaf> sources;
  Mask differentiable;
  for (Tensor& argument : arguments) {
    differentiable.push_back(is_tensor(argument) && is_inexact(argument.dtype()));
    if (differentiable.back())
      tape->watch(sources.emplace_back(argument = apply(Prim::Alias, {argument})));
  }
  // The rules need the values inside the operation, so it runs again.
  const std::vector<Tensor> results = apply_by_name(name, arguments, attributes);
  check_like(outputs, results, "output", name);
  check_like(upstream, results, "upstream gradient", name);
  const Tensors gradients = spread_over(
      differentiable, tape->pull_back(results, sources, upstream, Tape::Unreached::Undefined));
  return {gradients.begin(), gradients.end()};
}

}  // namespace gradfuse
