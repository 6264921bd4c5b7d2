#pragma once

#include <vector>

#include "core/tensor_state.h"
#include "ir/graph.h"

namespace gradfuse::detail {

/// Makes and tracks the tracers of one capture. Allocating tracers would be much of the work of a
/// capture that follows a script, so each thread reuses those that have been dropped.
class TracerPool {
 public:
  TracerPool(uint64_t capture, size_t expected_nodes);
  TracerPool(const TracerPool&) = delete;
  TracerPool& operator=(const TracerPool&) = delete;
  ~TracerPool();

  /// Makes a tracer. All the tracers of one node have the same id.
  const Tensor& make(NodeId node, DType dtype, const Shape& shape);
  /// Gives a node the id by which recorders know it. This must come before `make`.
  void set_id(NodeId node, uint64_t id);
  /// Tracks a tracer that was made elsewhere, so that `take_held` finds it too.
  void adopt(const Tensor& tracer) { all_.push_back(tracer); }

  /// Returns the tracers that something else still holds, and leaves the pool empty.
  std::vector<Tensor> take_held();

 private:
  void recycle_dropped();

  uint64_t capture_;
  /// This thread's dropped tracers, ready for reuse.
  std::vector<Tensor>& spare_;
  /// All that are in use, and some that have been dropped.
  std::vector<Tensor> all_;
  size_t next_sweep_;
  /// The id of each node's tracers, or 0 if it has none yet.
  std::vector<uint64_t> ids_;
};

}  // namespace gradfuse::detail
