#include "runtime/capture/tracer_pool.h"

#include <algorithm>

#include "platform/per_thread.h"

namespace gradfuse::detail {
namespace {

/// The pool looks for dropped tracers once it has at least this many. The number is small so that
/// the tracers which are reused stay in the first-level cache.
constexpr size_t least_sweep = 64;
/// Bounds the memory that a thread keeps in spare tracers after a large capture.
constexpr size_t most_spare = 512;

[[gnu::flatten]] inline const Tensor& move_to_end(std::vector<Tensor>& list, Tensor& tensor) {
  return list.emplace_back(std::move(tensor));
}

struct SpareTracers {
  std::vector<Tensor> list;
};

}  // namespace

TracerPool::TracerPool(uint64_t capture, size_t expected_nodes)
    : capture_(capture),
      spare_(per_thread<SpareTracers>().list),
      next_sweep_(least_sweep),
      ids_(expected_nodes) {
  all_.reserve(least_sweep);
}

TracerPool::~TracerPool() { recycle_dropped(); }

[[gnu::flatten]] void TracerPool::recycle_dropped() {
  size_t kept = 0;
  for (Tensor& tracer : all_) {
    if (Access::state(tracer).use_count() > 1) {
      Access::state(tracer).swap(Access::state(all_[kept++]));
    } else if (spare_.size() < most_spare && Access::state(tracer)->capture == capture_) {
      spare_.push_back(std::move(tracer));
    }
  }
  all_.resize(kept);
  next_sweep_ = std::max(least_sweep, 2 * kept);
}

void TracerPool::set_id(NodeId node, uint64_t id) {
  if (node >= ids_.size()) ids_.resize(std::max<size_t>(2 * size_t{node}, least_sweep));
  ids_[node] = id;
}

const Tensor& TracerPool::make(NodeId node, DType dtype, const Shape& shape) {
  if (all_.size() >= next_sweep_) recycle_dropped();
  if (spare_.empty()) spare_.push_back(make_tracer({}, capture_, node));
  const Tensor& made = move_to_end(all_, spare_.back());
  spare_.pop_back();

  if (node >= ids_.size() || ids_[node] == 0) set_id(node, fresh_id());
  TensorState& state = *Access::state(made);
  state.id = ids_[node];
  state.type.dtype = dtype;
  if (state.type.shape.size() == shape.size())
    std::ranges::copy(shape, state.type.shape.begin());
  else
    state.type.shape = shape;
  state.capture = capture_;
  state.node = node;
  state.source = {};
  state.tapes = {};
  return made;
}

std::vector<Tensor> TracerPool::take_held() {
  recycle_dropped();
  return std::exchange(all_, {});
}

}  // namespace gradfuse::detail
