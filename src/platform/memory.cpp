#include "platform/memory.h"

#include <malloc.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>
#include <cstdlib>

namespace gradfuse::detail {

void advise_huge_pages([[maybe_unused]] void* memory, [[maybe_unused]] size_t bytes) {
#ifdef MADV_HUGEPAGE
  const size_t before = -reinterpret_cast<uintptr_t>(memory) % huge_page;
  if (bytes >= before + huge_page)
    madvise(static_cast<std::byte*>(memory) + before, bytes - before, MADV_HUGEPAGE);
#endif
}

void* allocate_aligned(size_t bytes, size_t alignment) {
  void* memory = nullptr;
  return posix_memalign(&memory, alignment, bytes) == 0 ? memory : nullptr;
}

void offer_pages(void* memory, size_t bytes) {
  // Offering a part of a huge page would split it.
  if (reinterpret_cast<uintptr_t>(memory) % huge_page == 0 && bytes >= huge_page)
    madvise(memory, bytes / huge_page * huge_page, MADV_FREE);
}

void trim_heap() {
#ifdef __GLIBC__
  malloc_trim(0);
#endif
}

void drop_pages(std::string_view mapped) {
  const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  const size_t before = reinterpret_cast<uintptr_t>(mapped.data()) % page;
  if (mapped.size() >= page)
    madvise(const_cast<char*>(mapped.data()) - before, before + mapped.size(), MADV_DONTNEED);
}

}  // namespace gradfuse::detail
