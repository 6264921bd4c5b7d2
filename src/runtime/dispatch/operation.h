#pragma once

#include <gradfuse/detail/function_ref.h>

#include <optional>

#include "core/context.h"
#include "runtime/dispatch/recorder.h"

namespace gradfuse::detail {

/// The primitives and calls that one operation applied, from which a tape can record it exactly.
struct TraceSteps {
  struct Step {
    Prim prim;
    Tensors operands;
    Attributes attributes;
    Tensors results;
  };

  Origin origin;
  std::vector<Step> list = {};
};

/// The outermost operation at a level, which is what tapes list and what observers and sinks see.
class Operation {
 public:
  /// It fills in the name, the inputs and the attributes.
  using Describe = FunctionRef<void(OpTrace&)>;
  /// It gives the results, which its caller holds.
  using Body = FunctionRef<std::span<const Tensor>()>;
  /// When a trace keeps its steps. A public operation can be replayed by its name, so it keeps them
  /// only for a sink. A bare primitive or a call cannot, so it always keeps them.
  enum class Steps : uint8_t { ForSinks, Always };

  /// Inside another operation, this just runs `body`.
  static void run(Describe describe, Steps steps, Body body);

  Operation(const Operation&) = delete;
  Operation& operator=(const Operation&) = delete;
  ~Operation() { level_.operation = nullptr; }

  /// Null if nothing listens.
  OpTrace* trace() { return trace_; }
  /// Where to put the time of each kernel. It is null unless the operation is a call that observers
  /// see.
  std::vector<KernelTime>* kernel_times() { return times_kernels_ ? &trace_->kernels : nullptr; }
  TraceSteps* steps() { return steps_.get(); }
  void count_seconds(double seconds) {
    if (context_) Access::state(*context_).stats.seconds += seconds;
  }

 private:
  explicit Operation(Level& level);

  bool is_heard() const;
  std::span<const Tensor> run_traced(Describe describe, Steps steps, Body body);
  std::span<const Tensor> run_observed(Body body);
  /// Passes the finished trace to the tapes and the sink. If it is `observed`, it is copied and not
  /// moved, since the observers still need it.
  void deliver(std::span<const Tensor> results, bool observed);

  Level& level_;
  /// Null if the context does not see this level, as under capture.
  ContextBase* context_;
  OpTrace* trace_ = nullptr;
  std::shared_ptr<TraceSteps> steps_;
  bool times_kernels_ = false;
};

/// The trace of the operation that is running, or null if nothing listens.
inline OpTrace* open_trace() {
  Operation* operation = current_level().operation;
  return operation ? operation->trace() : nullptr;
}

/// Whether anything would record a primitive that is applied at this point.
inline bool has_recorders() {
  const Level& level = current_level();
  if (level.deferred) return true;
  bool any = level.operation && level.operation->steps();
  for_each_recorder([&](const Recorder& recorder) { any = any || recorder.pauses == 0; });
  return any;
}

/// Tells the recorders of a primitive or a call that has been applied.
void record_step(Prim prim, std::span<const Tensor> operands, const Attributes& attributes,
                 std::span<const Tensor> results);

}  // namespace gradfuse::detail
