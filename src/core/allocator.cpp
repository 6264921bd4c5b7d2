#include "core/allocator.h"

#include <algorithm>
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
/// Bounds the freed memory that the process keeps from the system, apart from `RepeatedDemand`s.
constexpr size_t cache_bytes_limit = size_t{256} << 20;
/// Enough for a forward pass, a backward pass and an optimiser that take turns.
constexpr size_t most_demands = 4;
/// Bounds the time of a lookup, which searches the blocks one by one.
constexpr size_t cache_blocks_limit = 4096;

class BlockCache {
 public:
  BlockCache() { blocks_.reserve(cache_blocks_limit + 1); }

  /// Prefers the block that was freed last, which is the likeliest to be in the processor's cache.
  void* take(size_t capacity) {
    const Lock lock(mutex_);
    const auto found = std::ranges::find(blocks_.rbegin(), blocks_.rend(), capacity, &Block::size);
    if (found == blocks_.rend()) return nullptr;
    void* memory = found->memory;
    blocks_.erase(std::prev(found.base()));
    bytes_ -= capacity;
    return memory;
  }

  void put(void* memory, size_t capacity) {
    const Lock lock(mutex_);
    if (capacity > limit_) return std::free(memory);
    blocks_.push_back({memory, capacity});
    bytes_ += capacity;
    trim();
    if (bytes_ > cache_bytes_limit) offer_pages(memory, capacity);
  }

  /// Replaces the demand of `owner`, or with 0 bytes removes it.
  void expect(const RepeatedDemand* owner, size_t bytes) {
    const Lock lock(mutex_);
    std::erase_if(demands_, [&](const Demand& demand) { return demand.owner == owner; });
    if (bytes > 0) demands_.insert(demands_.begin(), {owner, bytes});
    demands_.resize(std::min(demands_.size(), most_demands));
    limit_ = cache_bytes_limit;
    // Sizes are rounded up by at most an eighth.
    for (const Demand& demand : demands_) limit_ += demand.bytes + demand.bytes / 8;
    trim();
  }

  size_t clear() {
    const Lock lock(mutex_);
    const size_t freed = bytes_;
    while (!blocks_.empty()) free_oldest();
    return freed;
  }

  size_t bytes() {
    const Lock lock(mutex_);
    return bytes_;
  }

 private:
  struct Block {
    void* memory;
    size_t size;
  };

  struct Demand {
    const RepeatedDemand* owner;
    size_t bytes;
  };

  void trim() {
    while (bytes_ > limit_ || blocks_.size() > cache_blocks_limit) free_oldest();
  }

  void free_oldest() {
    std::free(blocks_.front().memory);
    bytes_ -= blocks_.front().size;
    blocks_.erase(blocks_.begin());
  }

  std::mutex mutex_;
  std::vector<Block> blocks_;
  size_t bytes_ = 0, limit_ = cache_bytes_limit;
  /// The latest is first.
  std::vector<Demand> demands_;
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

RepeatedDemand::~RepeatedDemand() { cache.get().expect(this, 0); }

void RepeatedDemand::expect_much(size_t bytes) const { cache.get().expect(this, bytes); }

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
  if (capacity_ < smallest_cached) {
    std::free(block_);
  } else {
    cache.get().put(block_, capacity_);
  }
}

std::byte* Buffer::data() const {
  return static_cast<std::byte*>(block_) + -reinterpret_cast<uintptr_t>(block_) % alignment;
}

}  // namespace gradfuse::detail
