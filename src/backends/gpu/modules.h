#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "core/gpu/driver.h"

namespace gradfuse::detail::gpu {

/// One launch's PTX as machine code, for each GPU that has run it. The driver compiles it, and has
/// a cache on disk of its own.
class Modules {
 public:
  /// `ptx` must outlive it.
  explicit Modules(const std::string& ptx) : ptx_(ptx) {}

  Handle kernel_on(Device device) const;
  /// How often no other plan had the code already.
  int64_t compiled() const { return compiled_; }

  class Loaded;

 private:
  const std::string& ptx_;
  mutable std::mutex mutex_;
  mutable std::map<int, std::shared_ptr<const Loaded>> loaded_;
  mutable std::atomic<int64_t> compiled_ = 0;
};

}  // namespace gradfuse::detail::gpu
