#pragma once

#include <gradfuse/detail/small_vector.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "backends/cpu/options.h"
#include "codegen/target.h"
#include "core/allocator.h"

namespace gradfuse::detail::cpu {

/// Prefetches the memory that a scan's coming iterations will use, while this iteration computes. A
/// core can wait for only a few cache lines at once, so a share of them is requested before each
/// kernel.
class Lookahead {
 public:
  /// A longer slice that is only read is a stream, which the processor follows without help.
  static constexpr int64_t longest_read = 2048;
  /// The processor stays ahead of a line or two in each iteration, and asking for those measured
  /// slower than not asking.
  static constexpr int64_t shortest_slice = 256;

  /// Whether prefetching helps a scan of `iterations` iterations, each of which runs `kernels`
  /// kernels and uses `bytes`. The stacks must outgrow the second cache, and each kernel's share
  /// must be small, since a burst of prefetches would only stall the core.
  static bool pays(int64_t bytes, int64_t iterations, int64_t kernels, const Caches& caches) {
    return bytes > caches.second / std::max<int64_t>(iterations, 1) &&
           bytes <= kernels * largest_share;
  }

  /// How many iterations ahead to fetch. One that uses few `bytes` ends before memory has answered.
  static int64_t distance(int64_t bytes) { return std::clamp<int64_t>(8192 / (bytes + 1), 1, 8); }

  /// `share` is the bytes that each `advance` asks for.
  explicit Lookahead(int64_t share) : share_((share / line + 1) * line) {}

  void add(const std::byte* slice, int64_t bytes) { slices_.push_back({slice, bytes}); }
  void clear() {
    slices_.clear();
    next_ = 0;
  }

  /// The lines go to the second cache, and so push nothing out of the first.
  void advance() {
    for (int64_t wanted = share_; wanted > 0 && next_ < slices_.size();) {
      Slice& slice = slices_[next_];
      const int64_t bytes = std::min(wanted, slice.bytes);
      for (int64_t offset = 0; offset < bytes; offset += line)
        __builtin_prefetch(slice.start + offset, 0, 2);
      slice = {slice.start + bytes, slice.bytes - bytes};
      if (slice.bytes == 0) ++next_;
      wanted -= bytes;
    }
  }

 private:
  static constexpr auto line = static_cast<int64_t>(Buffer::alignment);
  static constexpr int64_t largest_share = 4096;

  struct Slice {
    const std::byte* start;
    int64_t bytes;
  };

  SmallVector<Slice, 16> slices_;
  size_t next_ = 0;
  int64_t share_;
};

}  // namespace gradfuse::detail::cpu
