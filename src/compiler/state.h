#pragma once

#include <memory>

namespace gradfuse::detail {

/// Something that `compiler::reset` empties.
class ResettableCache {
 public:
  virtual ~ResettableCache() = default;
  virtual void forget() = 0;
};

/// Registers a cache for `compiler::reset` to empty, without keeping it alive.
void forget_on_reset(const std::shared_ptr<ResettableCache>& cache);

}  // namespace gradfuse::detail
