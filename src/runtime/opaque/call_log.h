#pragma once

#include "runtime/opaque/opaque.h"

namespace gradfuse::detail {

/// A capture sometimes has to run an opaque function to learn the shapes of its results. This log
/// keeps those results, so that the call itself does not run the function a second time. It must
/// exist from before the capture until after the call. Inner captures share the outermost log.
class OpaqueCallLog {
 public:
  OpaqueCallLog();

  static void remember(const Opaque& function, std::span<const Tensor> inputs,
                       Opaque::Outcome outcome);
  static Opaque::Outcome recall_or(const Opaque& function, std::span<const Tensor> inputs,
                                   FunctionRef<Opaque::Outcome()> perform);

  /// Runs `part`, which computes more of a capture's nodes on real values, and logs the opaque
  /// calls that it makes. `effects_seen` counts the calls with effects that earlier parts have
  /// passed, and is updated.
  static void go_on(size_t& effects_seen, FunctionRef<void()> part);

 private:
  struct Run {
    std::string form;
    Tensors inputs;
    Opaque::Outcome outcome;
    size_t effects_before;
  };

  ScopedState<&ThreadState::call_log> scope_;
  /// The logged runs. One with effects is matched by its place in the order, and a pure one by its
  /// inputs and the number of effects before it.
  std::vector<Run> effects_, pure_;
  size_t next_effect_ = 0;
  bool remembers_ = false;
};

}  // namespace gradfuse::detail
