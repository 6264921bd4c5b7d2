#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <utility>

namespace gradfuse::detail {

/// Counts bytes as live for as long as it exists.
class LiveBytes {
 public:
  LiveBytes() = default;
  explicit LiveBytes(size_t bytes);
  LiveBytes(LiveBytes&& other) noexcept : bytes_(std::exchange(other.bytes_, 0)) {}
  LiveBytes& operator=(LiveBytes&& other) noexcept {
    std::swap(bytes_, other.bytes_);
    return *this;
  }
  ~LiveBytes() {
    if (bytes_ != 0) release();
  }

 private:
  void release() const;

  int64_t bytes_ = 0;
};

int64_t live_bytes();
int64_t peak_live_bytes();
int64_t cached_bytes();
/// Returns how many bytes were cached.
int64_t free_cached_memory();

/// Rounds a size up to one of eight steps between powers of two, so that similar sizes share blocks
/// and at most an eighth is wasted.
inline size_t size_class(size_t bytes) {
  const size_t step = std::bit_floor(bytes) / 8;
  return (bytes + step - 1) / step * step;
}

/// Something that asks for the same buffers again and again, as a plan does. For as long as it
/// lives, the cache may hold that much more. The system may still take those pages.
class RepeatedDemand {
 public:
  RepeatedDemand() = default;
  RepeatedDemand(const RepeatedDemand&) = delete;
  RepeatedDemand& operator=(const RepeatedDemand&) = delete;
  ~RepeatedDemand();

  /// Says how much it has just asked for.
  void expect(size_t bytes) const {
    if (bytes >= least_bytes) expect_much(bytes);
  }

 private:
  /// The cache has room for many that are smaller.
  static constexpr size_t least_bytes = size_t{32} << 20;

  void expect_much(size_t bytes) const;
};

/// Memory aligned to a cache line. Fresh pages cost more than most kernels that fill them, so large
/// buffers go back to a cache of limited size and not to the system.
class Buffer {
 public:
  static constexpr size_t alignment = 64;

  Buffer() = default;
  /// Raises if the memory cannot be had.
  explicit Buffer(size_t bytes);
  Buffer(Buffer&& other) noexcept
      : block_(std::exchange(other.block_, nullptr)),
        capacity_(other.capacity_),
        live_(std::move(other.live_)) {}
  Buffer& operator=(Buffer&& other) noexcept {
    std::swap(block_, other.block_);
    std::swap(capacity_, other.capacity_);
    std::swap(live_, other.live_);
    return *this;
  }
  ~Buffer() {
    if (block_) release();
  }

  std::byte* data() const;

 private:
  void release();

  void* block_ = nullptr;
  size_t capacity_ = 0;
  LiveBytes live_;
};

}  // namespace gradfuse::detail
