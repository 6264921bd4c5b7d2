#include "runtime/stand_ins.h"

#include <algorithm>

#include "core/per_thread.h"

namespace gradfuse::detail {
namespace {

/// Dropped stand-ins are looked for only among this many or more. So few stay in the first cache.
constexpr size_t least_sweep = 64;
constexpr size_t most_spare = 512;

[[gnu::flatten]] inline const Tensor& move_to_end(std::vector<Tensor>& list, Tensor& tensor) {
  return list.emplace_back(std::move(tensor));
}

struct SpareStandIns {
  std::vector<Tensor> list;
};

}  // namespace

StandIns::StandIns(uint64_t capture, size_t expected_nodes)
    : capture_(capture),
      spare_(per_thread<SpareStandIns>().list),
      next_sweep_(least_sweep),
      ids_(expected_nodes) {
  all_.reserve(least_sweep);
}

StandIns::~StandIns() { recycle_dropped(); }

[[gnu::flatten]] void StandIns::recycle_dropped() {
  size_t kept = 0;
  for (Tensor& stand_in : all_) {
    if (Access::state(stand_in).use_count() > 1) {
      Access::state(stand_in).swap(Access::state(all_[kept++]));
    } else if (spare_.size() < most_spare && Access::state(stand_in)->capture == capture_) {
      spare_.push_back(std::move(stand_in));
    }
  }
  all_.resize(kept);
  next_sweep_ = std::max(least_sweep, 2 * kept);
}

void StandIns::set_id(NodeId node, uint64_t id) {
  if (node >= ids_.size()) ids_.resize(std::max<size_t>(2 * size_t{node}, least_sweep));
  ids_[node] = id;
}

const Tensor& StandIns::make(NodeId node, DType dtype, const Shape& shape) {
  if (all_.size() >= next_sweep_) recycle_dropped();
  if (spare_.empty()) spare_.push_back(make_stand_in({}, capture_, node));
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

std::vector<Tensor> StandIns::take_held() {
  recycle_dropped();
  return std::exchange(all_, {});
}

}  // namespace gradfuse::detail
