#pragma once

#include "runtime/opaque/opaque.h"

namespace gradfuse::detail {

/// The runs of opaque functions that a capture made ahead of its call, which then does not make
/// them again. It must last from before the capture until after the call. Inner captures share the
/// outermost's.
class OpaqueCallLog {
 public:
  OpaqueCallLog();

  static void remember(const Opaque& function, std::span<const Tensor> inputs,
                       Opaque::Outcome outcome);
  static Opaque::Outcome recall_or(const Opaque& function, std::span<const Tensor> inputs,
                                   FunctionRef<Opaque::Outcome()> perform);

  /// Runs a further part of a capture, after `effects_seen` effects, and remembers its runs.
  static void go_on(size_t& effects_seen, FunctionRef<void()> part);

 private:
  struct Run {
    std::string form;
    Tensors inputs;
    Opaque::Outcome outcome;
    size_t effects_before;
  };

  ScopedState<&ThreadState::call_log> scope_;
  /// Effects are found by their order, and pure runs by their inputs and the effects before them.
  std::vector<Run> effects_, pure_;
  size_t next_effect_ = 0;
  bool remembers_ = false;
};

}  // namespace gradfuse::detail
