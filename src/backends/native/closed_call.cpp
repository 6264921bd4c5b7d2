#include <algorithm>

#include "backends/native/executable.h"
#include "backends/native/flow.h"

namespace gradfuse::detail::native {
namespace {

/// A native callee works in place. Any other gets copies, since it may keep them.
class ClosedRun final : public FlowRun {
 public:
  ClosedRun(const Subgraph& callee, const NativeExecutable* native, const int64_t* sizes)
      : callee_(callee),
        sizes_(sizes, sizes + callee.graph().symbols.size()),
        native_(native ? &native->for_sizes(sizes_) : nullptr) {}

  void run(void* const* pointers, double*) override {
    poll_stop(work_between_polls);  // The loop around it cannot tell how long the callee takes.
    const Graph& graph = callee_.graph();
    void* const* outputs = pointers + graph.inputs().size();
    if (!native_) {
      for (const Tensor& result : callee_.run(copies_of(pointers), sizes_))
        copy_elements(result, result.dtype(), *outputs++, {});
      return;
    }
    const Plan* plan = native_->known_dense_plan();
    // The frame lasts for this call alone, so that many calls of one region share their memory.
    Plan::Frame frame(plan ? *plan : native_->dense_plan(copies_of(pointers), sizes_), sizes_);
    frame.allocate();
    for (size_t i = 0; i < graph.inputs().size(); ++i) frame.input(i) = pointers[i];
    for (size_t i = 0; i < graph.outputs.size(); ++i) frame.output(i) = outputs[i];
    frame.run({});
  }

 private:
  Tensors copies_of(void* const* inputs) const {
    const Substitution values(callee_.graph().symbols, Shape(sizes_.begin(), sizes_.end()));
    Tensors copies;
    for (const TensorType& type : input_types(callee_.graph())) {
      const Shape shape = values(type.shape);
      copies.push_back(
          retained(make_borrowed({type.dtype, shape}, *inputs++, row_major_strides(shape))));
    }
    return copies;
  }

  const Subgraph& callee_;
  SmallVector<int64_t, 8> sizes_;
  const NativeExecutable* native_;
};

class ClosedCall final : public Flow {
 public:
  explicit ClosedCall(std::shared_ptr<const Subgraph> callee) : callee_(std::move(callee)) {}

  const void* identity() const override { return callee_.get(); }

  CodeStats stats() const override { return executable_ ? executable_->stats() : CodeStats(); }
  std::unique_ptr<FlowRun> prepare(const int64_t* sizes) const override {
    return std::make_unique<ClosedRun>(*callee_, native_, sizes);
  }

 private:
  std::shared_ptr<const Subgraph> callee_;
  const Executable* executable_ = callee_->stands_apart() ? &callee_->executable() : nullptr;
  const NativeExecutable* native_ = dynamic_cast<const NativeExecutable*>(executable_);
};

}  // namespace

std::shared_ptr<const Flow> make_closed_call(std::shared_ptr<const Subgraph> callee) {
  return std::make_shared<const ClosedCall>(std::move(callee));
}

}  // namespace gradfuse::detail::native
