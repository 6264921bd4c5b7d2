#include <algorithm>

#include "backends/cpu/executable.h"
#include "backends/cpu/run/runner.h"

namespace gradfuse::detail::cpu {
namespace {

/// Runs a closed call. A callee that this backend compiled works directly on the caller's memory.
/// Any other gets copies of its inputs, since it might keep them after the arena has been reused.
class ClosedCallRunner final : public Runner {
 public:
  ClosedCallRunner(const Subgraph& callee, const NativeExecutable* native, const int64_t* sizes)
      : callee_(callee),
        sizes_(sizes, sizes + callee.graph().symbols.size()),
        native_(native ? &native->for_sizes(sizes_) : nullptr) {}

  void run(void* const* pointers, Tally*) override {
    poll_stop(work_between_polls);  // The loop around it cannot tell how long the callee takes.
    const Graph& graph = callee_.graph();
    void* const* outputs = pointers + graph.inputs().size();
    if (!native_) {
      for (const Tensor& result : callee_.run(copies_of(pointers), sizes_))
        copy_elements(result, result.dtype(), *outputs++, {});
      return;
    }
    const LoadedPlan* plan = native_->known_dense_plan();
    // The frame lasts for this call alone, so that many calls of one region share their memory.
    LoadedPlan::Frame frame(plan ? *plan : native_->dense_plan(copies_of(pointers), sizes_),
                            sizes_.data());
    frame.allocate();
    frame.set_places(pointers);
    // Bare addresses do not tell whether the weights have changed, so no work on them is kept.
    const Buffer unkept(static_cast<size_t>(frame.kept_bytes()));
    frame.place_kept(unkept.data());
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

}  // namespace

std::unique_ptr<Runner> make_runner(const ClosedCall& call, const RunnerSource& source) {
  const Subgraph& callee = *call.callee;
  const Executable* executable = callee.is_never_inlined() ? &callee.executable() : nullptr;
  return std::make_unique<ClosedCallRunner>(
      callee, dynamic_cast<const NativeExecutable*>(executable), source.sizes);
}

}  // namespace gradfuse::detail::cpu
