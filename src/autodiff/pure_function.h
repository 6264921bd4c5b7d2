#pragma once

#include "runtime/capture/closure_inputs.h"

namespace gradfuse::detail {

/// Raises if a function draws random numbers or assigns to variables. `who` is its name in that
/// message.
void require_pure(const Captured& function, std::string_view who);

/// A user's function that has been captured once, and can then be applied any number of times
/// without being entered again. What it closes over gets its gradients as usual.
class PureFunction {
 public:
  PureFunction(const std::string& name, std::span<const TensorType> types, TensorFunction function);
  PureFunction(const PureFunction&) = delete;
  PureFunction& operator=(const PureFunction&) = delete;

  Tensors operator()(std::span<const Tensor> arguments) const {
    return (*this)(arguments, closed_over());
  }
  /// The same with other values for what it closes over.
  Tensors operator()(std::span<const Tensor> arguments, std::span<const Tensor> closed_over) const;

  const Tensors& closed_over() const { return closure_.constants(); }
  const Captured& captured() const { return captured_; }
  /// The inputs of the captured graph.
  Tensors inputs_for(std::span<const Tensor> arguments) const {
    return closure_.inputs_of(0, arguments, closed_over());
  }

 private:
  Captured captured_;
  ClosureInputs closure_;
};

}  // namespace gradfuse::detail
