#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "platform/memory.h"

namespace gradfuse::detail {

template <class T>
struct HugePageAllocator {
  using value_type = T;

  HugePageAllocator() = default;
  template <class Other>
  HugePageAllocator(const HugePageAllocator<Other>&) {}

  T* allocate(size_t count) {
    T* block = std::allocator<T>().allocate(count);
    advise_huge_pages(block, count * sizeof(T));
    return block;
  }
  void deallocate(T* block, size_t count) { std::allocator<T>().deallocate(block, count); }

  friend bool operator==(const HugePageAllocator&, const HugePageAllocator&) = default;
};

/// A vector that may grow to many megabytes. It asks for huge pages, since with small ones page
/// faults are most of the cost of growing.
template <class T>
using LongList = std::vector<T, HugePageAllocator<T>>;

}  // namespace gradfuse::detail
