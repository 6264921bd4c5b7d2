#pragma once

#include <memory>
#include <span>

#include "core/tensor_state.h"

/// Memory that a plan has computed from variables alone, such as packed weights, and keeps for its
/// next run.
namespace gradfuse::detail {

/// One plan's share of it, which goes with the plan.
class KeptWork {
 public:
  KeptWork() = default;
  KeptWork(const KeptWork&) = delete;
  KeptWork& operator=(const KeptWork&) = delete;
  ~KeptWork();

  /// Null unless it is kept, and was made from these very values.
  std::shared_ptr<const Buffer> find(std::span<const Tensor> values) const;
  /// Replaces what was kept. The least recently used work of other plans makes room.
  void keep(std::span<const Tensor> values, std::shared_ptr<const Buffer> memory,
            int64_t bytes) const;
};

/// `GRADFUSE_KEPT_MIB`, in bytes.
int64_t most_kept_bytes();
int64_t kept_bytes();
/// Drops the work that was made from any of these values, which variables have just lost.
void drop_work_kept_from(std::span<const Tensor> values);
void drop_all_kept_work();

}  // namespace gradfuse::detail
