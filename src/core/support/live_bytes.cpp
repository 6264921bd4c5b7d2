#include <algorithm>
#include <atomic>

#include "core/allocator.h"
#include "core/context.h"

namespace gradfuse::detail {
namespace {

constinit std::atomic<int64_t> live = 0, peak = 0;

}  // namespace

LiveBytes::LiveBytes(size_t bytes) : bytes_(static_cast<int64_t>(bytes)) {
  const int64_t now = live.fetch_add(bytes_, std::memory_order_relaxed) + bytes_;
  for (int64_t seen = peak.load(std::memory_order_relaxed); seen < now;)
    peak.compare_exchange_weak(seen, now);
  int64_t& own_peak = Access::state(this_context()).stats.peak_bytes;
  own_peak = std::max(own_peak, now);
}

void LiveBytes::release() const { live.fetch_sub(bytes_, std::memory_order_relaxed); }

int64_t live_bytes() { return live; }
int64_t peak_live_bytes() { return std::max(peak.load(), live.load()); }

}  // namespace gradfuse::detail
