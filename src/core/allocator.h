#pragma once

#include <cstddef>
#include <utility>

namespace gradfuse::detail {

/// Memory aligned to a cache line. Fresh pages cost more than most kernels that fill them, so large
/// buffers go back to a cache of limited size and not to the system.
class Buffer {
 public:
  static constexpr size_t alignment = 64;

  Buffer() = default;
  /// Raises if the memory cannot be had.
  explicit Buffer(size_t bytes);
  Buffer(Buffer&& other) noexcept
      : block_(std::exchange(other.block_, nullptr)), capacity_(other.capacity_) {}
  Buffer& operator=(Buffer&& other) noexcept {
    std::swap(block_, other.block_);
    std::swap(capacity_, other.capacity_);
    return *this;
  }
  ~Buffer();

  std::byte* data() const;

 private:
  void* block_ = nullptr;
  size_t capacity_ = 0;
};

}  // namespace gradfuse::detail
