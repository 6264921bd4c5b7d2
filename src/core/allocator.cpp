#include "core/allocator.h"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstdlib>
#include <vector>

#include "core/diagnostics.h"
#include "platform/memory.h"
#include "platform/mutex.h"

namespace gradfuse::detail {
namespace {

constexpr size_t smallest_cached = size_t{16} << 10;  // Below this, malloc keeps its pages.
/// A larger request (over 64 TiB) fails at once, which also keeps `size_class` from overflowing.
constexpr size_t largest_possible = size_t{1} << 46;
/// Bounds the freed memory that the process keeps from the system.
constexpr size_t cache_bytes_limit = size_t{256} << 20;
/// Bounds the time of a lookup, which searches the blocks one by one.
constexpr size_t cache_blocks_limit = 1024;

/// Rounds a size up to one of eight steps between powers of two, so that similar sizes share blocks
/// and at most an eighth is wasted.
size_t size_class(size_t bytes) {
  const size_t step = std::bit_floor(bytes) / 8;
  return (bytes + step - 1) / step * step;
}

class BlockCache {
 public:
  BlockCache() { blocks_.reserve(cache_blocks_limit + 1); }

  /// Prefers the block that was freed last, which is the likeliest to be in the processor's cache.
  void* take(size_t capacity) {
    const Lock lock(mutex_);
    if (capacity > cache_bytes_limit) {
      if (capacity == large_.size) return std::exchange(large_, {}).memory;
      free_large();
      return nullptr;
    }
    const auto found = std::ranges::find(blocks_.rbegin(), blocks_.rend(), capacity, &Block::size);
    if (found == blocks_.rend()) return nullptr;
    void* memory = found->memory;
    blocks_.erase(std::prev(found.base()));
    bytes_ -= capacity;
    return memory;
  }

  void put(void* memory, size_t capacity) {
    const Lock lock(mutex_);
    blocks_.push_back({memory, capacity});
    bytes_ += capacity;
    while (bytes_ > cache_bytes_limit || blocks_.size() > cache_blocks_limit) free_oldest();
  }

  void put_large(void* memory, size_t capacity, const BufferOwner* owner) {
    offer_pages(memory, capacity);
    const Lock lock(mutex_);
    free_large();
    large_ = {memory, capacity};
    owner_of_large_ = owner;
  }

  void forget(const BufferOwner* owner) {
    const Lock lock(mutex_);
    if (owner == owner_of_large_) free_large();
  }

  size_t clear() {
    const Lock lock(mutex_);
    const size_t freed = bytes_ + large_.size;
    free_large();
    while (!blocks_.empty()) free_oldest();
    return freed;
  }

  size_t bytes() {
    const Lock lock(mutex_);
    return bytes_ + large_.size;
  }

 private:
  struct Block {
    void* memory;
    size_t size;
  };

  void free_large() { std::free(std::exchange(large_, {}).memory); }

  void free_oldest() {
    std::free(blocks_.front().memory);
    bytes_ -= blocks_.front().size;
    blocks_.erase(blocks_.begin());
  }

  std::mutex mutex_;
  std::vector<Block> blocks_;
  size_t bytes_ = 0;
  /// Apart from those, at most one block that is over the limit by itself.
  Block large_ = {};
  const BufferOwner* owner_of_large_ = nullptr;
};

constinit Lazy<BlockCache> cache;

void* allocate_fresh(size_t capacity) {
  void* memory = allocate_aligned(capacity, capacity >= huge_page ? huge_page : Buffer::alignment);
  if (memory) advise_huge_pages(memory, capacity);
  return memory;
}

}  // namespace

int64_t cached_bytes() { return static_cast<int64_t>(cache.get().bytes()); }

int64_t free_cached_memory() {
  const size_t freed = cache.get().clear();
  trim_heap();
  return static_cast<int64_t>(freed);
}

BufferOwner::~BufferOwner() { cache.get().forget(this); }

Buffer::Buffer(size_t bytes) : capacity_(bytes) {
  if (bytes < smallest_cached) {
    // Aligning by hand is several times quicker than asking malloc to.
    block_ = std::malloc(bytes + alignment);
  } else if (bytes <= largest_possible) {
    capacity_ = size_class(bytes);
    block_ = cache.get().take(capacity_);
    if (!block_) block_ = allocate_fresh(capacity_);
    if (!block_) {
      cache.get().clear();
      block_ = allocate_fresh(capacity_);
    }
  }
  if (!block_) fail("out of memory: could not allocate {} bytes", bytes);
  live_ = LiveBytes(bytes);
}

void Buffer::release() {
  if (capacity_ > cache_bytes_limit && owner_) {
    cache.get().put_large(block_, capacity_, owner_);
  } else if (capacity_ < smallest_cached || capacity_ > cache_bytes_limit) {
    std::free(block_);
  } else {
    cache.get().put(block_, capacity_);
  }
}

std::byte* Buffer::data() const {
  return static_cast<std::byte*>(block_) + -reinterpret_cast<uintptr_t>(block_) % alignment;
}

}  // namespace gradfuse::detail
