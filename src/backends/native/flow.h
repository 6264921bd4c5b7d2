#pragma once

#include "backends/native/plan.h"

namespace gradfuse::detail::native {

/// The memory for running a flow at one set of sizes.
class FlowRun {
 public:
  virtual ~FlowRun() = default;

  /// Takes the address of each input, and then of each output. All are dense.
  virtual void run(void* const* pointers) = 0;
};

/// A step of a plan that is not a kernel: a loop, a branch or a closed call.
class Flow {
 public:
  explicit Flow(std::shared_ptr<const Subgraph> callee) : callee_(std::move(callee)) {}
  virtual ~Flow() = default;

  const Subgraph& callee() const { return *callee_; }
  virtual CodeStats stats() const = 0;
  /// The sizes are the callee's symbols. For a loop or a branch, the length follows, and then the
  /// bytes of each input and output of a body.
  virtual std::unique_ptr<FlowRun> prepare(const int64_t* sizes) const = 0;

 private:
  std::shared_ptr<const Subgraph> callee_;
};

std::shared_ptr<const Flow> make_flow(std::shared_ptr<const Subgraph> callee,
                                      const PlanOptions& options);
std::shared_ptr<const Flow> make_closed_call(std::shared_ptr<const Subgraph> callee);

}  // namespace gradfuse::detail::native
