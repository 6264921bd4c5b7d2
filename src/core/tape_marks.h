#pragma once

#include <atomic>
#include <cstdint>

namespace gradfuse::detail {

/// Which recording tapes a tensor matters to, so that work which another thread does on it is
/// noticed. Each tape has one bit. `runtime/dispatch/tape_lease.h` sets and reads these.
struct TapeMarks {
  TapeMarks() = default;
  /// A copy is another tensor, which has no marks until the operation that made it gives it some.
  TapeMarks(const TapeMarks& /*other*/) {}
  TapeMarks& operator=(const TapeMarks& /*other*/) {  // NOLINT(bugprone-*, cert-*)
    store(0, 0, 0);
    return *this;
  }
  ~TapeMarks() = default;

  bool any() const {
    return (followed.load(std::memory_order_relaxed) | unseen.load(std::memory_order_relaxed)) != 0;
  }

  /// The time comes last, so that a reader who sees the new time also sees the new bits.
  void store(uint64_t new_followed, uint64_t new_unseen, uint64_t new_time) {
    followed.store(new_followed, std::memory_order_relaxed);
    unseen.store(new_unseen, std::memory_order_relaxed);
    time.store(new_time, std::memory_order_release);
  }

  /// Copies the marks of `other`, for a copy of a tensor that keeps its id.
  void take(const TapeMarks& other) {
    const uint64_t marked_at = other.time;
    store(other.followed, other.unseen, marked_at);
  }

  /// The tapes that follow this tensor, or one that another thread computed it from.
  std::atomic<uint64_t> followed = 0;
  /// The tapes that would follow it, but did not see it being made, since another thread made it.
  std::atomic<uint64_t> unseen = 0;
  /// When the bits were set. Later tapes reuse the bits, so a bit counts only for a tape that began
  /// before this time.
  std::atomic<uint64_t> time = 0;
};

}  // namespace gradfuse::detail
