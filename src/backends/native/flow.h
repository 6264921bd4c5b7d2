#pragma once

#include <deque>

#include "backends/native/plan.h"

namespace gradfuse::detail::native {

/// A loop or a branch, with a plan for each body.
class Flow {
 public:
  explicit Flow(std::shared_ptr<const Subgraph> callee);
  CodeStats stats() const;

 private:
  friend FlowRun;

  std::shared_ptr<const Subgraph> callee_;
  std::deque<Plan> plans_;
};

/// The memory for running a flow at one set of sizes.
class FlowRun {
 public:
  /// The sizes are the callee's symbols, the length, and the bytes of each input and output of a
  /// body.
  FlowRun(const Flow& flow, const int64_t* sizes);

  /// Takes the address of each input, and then of each output. All are dense.
  void run(void* const* pointers);

 private:
  void scan(void* const* inputs, void* const* outputs);
  void repeat(void* const* inputs, void* const* outputs);
  /// Runs the body from one set of carries into another.
  void step(void* const* from, void* const* to);
  void copy_carries(void* const* from, void* const* to) const;

  const Control& control_;
  size_t input_count_, output_count_;
  int64_t length_;
  std::vector<int64_t> bytes_;
  std::deque<Plan::Frame> frames_;
  /// Carries go back and forth between these and the outputs.
  std::vector<Buffer> spare_buffers_;
  std::vector<void*> spare_;
};

}  // namespace gradfuse::detail::native
