#pragma once

#include "runtime/capture/functions.h"

namespace gradfuse::detail {

/// What the bodies of a loop or a branch take from around them, as plain values: tensors that they
/// closed over, variables, and a key for their random draws.
class ClosureInputs {
 public:
  /// Reads the variables, and takes one draw for each body that uses a generator. The functions
  /// must outlive this.
  explicit ClosureInputs(std::vector<const Captured*> functions);

  /// What no body changes.
  const Tensors& constants() const { return constants_; }
  /// The values of the variables that a body assigns.
  const Tensors& state() const { return state_; }
  bool draws() const { return draws_; }

  /// Applies one function, and updates `state`. Each `step` draws other numbers.
  Tensors run(size_t function, std::span<const Tensor> arguments, std::span<const Tensor> constants,
              Tensors& state, const Tensor& step = {}) const;

  /// As `call_control`, for a control that is made of these functions. The key needs only what
  /// else goes into it.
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
