#pragma once

#include <sys/mman.h>

#include <cstddef>
#include <cstdint>

namespace gradfuse::detail {

inline constexpr size_t huge_page = size_t{2} << 20;

/// Asks for huge pages wherever a whole one lies inside the memory.
inline void advise_huge_pages([[maybe_unused]] void* memory, [[maybe_unused]] size_t bytes) {
#ifdef MADV_HUGEPAGE
  const size_t before = -reinterpret_cast<uintptr_t>(memory) % huge_page;
  if (bytes >= before + huge_page)
    madvise(static_cast<std::byte*>(memory) + before, bytes - before, MADV_HUGEPAGE);
#endif
}

}  // namespace gradfuse::detail
