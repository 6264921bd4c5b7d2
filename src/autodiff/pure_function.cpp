#include "autodiff/pure_function.h"

#include <algorithm>

namespace gradfuse::detail {
namespace {

Captured capture_pure(const std::string& name, std::span<const TensorType> types,
                      TensorFunction function) {
  Captured captured = capture_function(name, types, function);
  require_pure(captured, name);
  return captured;
}

}  // namespace

void require_pure(const Captured& function, std::string_view who) {
  if (function.feeds.draws.empty() &&
      std::ranges::none_of(function.feeds.variables, &Feeds::VariableUse::assigned))
    return;
  fail("{} must neither draw random numbers nor assign to variables, but does. Draw outside it",
       who);
}

PureFunction::PureFunction(const std::string& name, std::span<const TensorType> types,
                           TensorFunction function)
    : captured_(capture_pure(name, types, function)), closure_({&captured_}) {}

Tensors PureFunction::operator()(std::span<const Tensor> arguments,
                                 std::span<const Tensor> closed_over) const {
  Tensors no_state;
  return closure_.run(0, arguments, closed_over, no_state);
}

}  // namespace gradfuse::detail
