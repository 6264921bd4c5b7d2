#include "support/guard_pages.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <string_view>

namespace {

size_t page_size() { return static_cast<size_t>(getpagesize()); }
size_t in_whole_pages(size_t bytes) {
  return (bytes + page_size() - 1) / page_size() * page_size();
}

}  // namespace

std::byte* map_guarded(size_t bytes) {
  const size_t usable = in_whole_pages(bytes);
  void* all =
      mmap(nullptr, usable + 2 * page_size(), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (all == MAP_FAILED) return nullptr;
  std::byte* start = static_cast<std::byte*>(all) + page_size();
  mprotect(start, usable, PROT_READ | PROT_WRITE);
  std::memset(start, 0xff, usable);
  const char* side = std::getenv("GUARDED_SIDE");
  return side && side == std::string_view("start") ? start : start + usable - bytes;
}

void unmap_guarded(void* memory, size_t bytes) {
  const size_t before = reinterpret_cast<uintptr_t>(memory) % page_size() + page_size();
  munmap(static_cast<std::byte*>(memory) - before, in_whole_pages(bytes) + 2 * page_size());
}
