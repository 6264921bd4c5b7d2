#pragma once

#include "backends/native/plan.h"

namespace gradfuse::detail::native {

/// What it takes to run a flow at one set of sizes.
class FlowRun {
 public:
  virtual ~FlowRun() = default;

  /// It gets this much memory, which other steps use between its runs.
  virtual int64_t bytes() const { return 0; }
  virtual void place(std::byte* /*memory*/) {}
  /// Takes the address of each input, and then of each output. If the flow has summaries, and
  /// `seconds` is not null, it adds the time of each.
  virtual void run(void* const* pointers, double* seconds) = 0;
};

/// A step of a plan that is not a kernel: a loop, a branch or a closed call.
class Flow {
 public:
  virtual ~Flow() = default;

  /// Equal for the calls of one callee, which share its code.
  virtual const void* identity() const { return this; }
  virtual CodeStats stats() const = 0;
  /// Its kernels, if a profile should list them in its place.
  virtual std::vector<KernelSummary> summaries() const { return {}; }
  /// The sizes are those of its `KernelCode`, and outlive the run.
  virtual std::unique_ptr<FlowRun> prepare(const int64_t* sizes) const = 0;
};

/// The pointers are those of the inputs and of the outputs, which are all dense. The sizes are the
/// callee's symbols. For a loop or a branch, the length follows, and then the bytes of each input
/// and output of a body.
KernelCode arguments_of_call(const KernelSource& source);
Inputs inputs_of(const Control& control, const Graph& body);

/// How a kernel that is a loop over strips runs its body.
struct StripCall {
  /// The pointers are those of the inputs and of the outputs. The sizes are the body's symbols, the
  /// units, and for each pointer its offset and the bytes from one strip, or lane, to the next.
  KernelCode arguments;
  Inputs inputs;
  /// If the length of a strip is one, it is the last.
  Shape symbols;
};
StripCall describe_strips(const KernelSource& source);

std::shared_ptr<const Flow> make_control_flow(std::shared_ptr<const Subgraph> callee,
                                              const PlanOptions& options);
std::shared_ptr<const Flow> make_closed_call(std::shared_ptr<const Subgraph> callee);

/// The room for `bytes` in an arena. Large blocks a multiple of a page apart would share a few sets
/// of the cache.
int64_t spaced(int64_t bytes);

}  // namespace gradfuse::detail::native
