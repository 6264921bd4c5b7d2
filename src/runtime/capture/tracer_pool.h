#pragma once

#include <vector>

#include "core/tensor_state.h"
#include "ir/graph.h"

namespace gradfuse::detail {

/// The tracers of one capture. A capture that follows a script does little but make these, so
/// each thread uses the dropped ones again.
class TracerPool {
 public:
  TracerPool(uint64_t capture, size_t expected_nodes);
  TracerPool(const TracerPool&) = delete;
  TracerPool& operator=(const TracerPool&) = delete;
  ~TracerPool();

  /// All that it makes for one node have the same id.
  const Tensor& make(NodeId node, DType dtype, const Shape& shape);
  /// Gives a node the id by which recorders know it. This must come before `make`.
  void set_id(NodeId node, uint64_t id);
  /// Takes charge of one that was made elsewhere.
  void adopt(const Tensor& tracer) { all_.push_back(tracer); }

  /// Those that something else holds. It has none afterwards.
  std::vector<Tensor> take_held();

 private:
  void recycle_dropped();

  uint64_t capture_;
  /// The thread's dropped ones.
  std::vector<Tensor>& spare_;
  /// All that are in use, and some that have been dropped.
  std::vector<Tensor> all_;
  size_t next_sweep_;
  /// By node, or 0.
  std::vector<uint64_t> ids_;
};

}  // namespace gradfuse::detail
