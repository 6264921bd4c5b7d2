#pragma once

#include "runtime/capture/functions.h"

namespace gradfuse::detail {

/// Turns what the bodies of a loop or a branch close over into explicit inputs, since a control's
/// bodies must be closed graphs. That covers tensors, variables, and a key for random draws.
class ClosureInputs {
 public:
  /// Reads the variables, and takes one draw for each body that uses a generator. The functions
  /// must outlive this.
  explicit ClosureInputs(std::vector<const Captured*> functions);

  /// The inputs that no body changes: tensors, variables that are only read, and random keys.
  const Tensors& constants() const { return constants_; }
  /// The values of the variables that a body assigns.
  const Tensors& state() const { return state_; }
  bool draws() const { return draws_; }

  /// Evaluates the function at position `function`, and updates `state` with what it assigns.
  /// `step` is the number of the iteration, which makes each iteration draw different random
  /// numbers.
  Tensors run(size_t function, std::span<const Tensor> arguments, std::span<const Tensor> constants,
              Tensors& state, const Tensor& step = {}) const;
  /// What `run` gives to the function's graph.
  Tensors inputs_of(size_t function, std::span<const Tensor> arguments,
                    std::span<const Tensor> constants, std::span<const Tensor> state = {},
                    const Tensor& step = {}) const;

  /// As `call_control`, for a control whose bodies are these functions. It adds them to the memo's
  /// key itself, so `write_key` writes only whatever else the control depends on.
  Tensors call(WriteKey write_key, std::span<const Tensor> inputs,
               FunctionRef<Control()> make) const;
  void assign(std::span<const Tensor> state) const;

 private:
  /// Where an input of a function comes from.
  struct Source {
    enum class Kind : uint8_t { Constant, State, Key } kind;
    size_t position;
    size_t input;
  };

  size_t state_of(const Variable& variable) const;

  std::vector<const Captured*> functions_;
  std::vector<std::vector<Source>> sources_;
  std::vector<Variable> assigned_;
  Tensors constants_, state_;
  bool draws_ = false;
};

}  // namespace gradfuse::detail
