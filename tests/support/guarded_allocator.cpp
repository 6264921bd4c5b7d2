// In place of core/allocator.cpp, this puts every result and arena between guard pages.
#include "core/allocator.h"
#include "core/diagnostics.h"
#include "support/guard_pages.h"

namespace gradfuse::detail {

int64_t cached_bytes() { return 0; }
int64_t free_cached_memory() { return 0; }

RepeatedDemand::~RepeatedDemand() { free_cached_memory(); }
void RepeatedDemand::expect_much(size_t /*bytes*/) const {}

Buffer::Buffer(size_t bytes) : block_(map_guarded(bytes)), capacity_(bytes) {
  if (!block_) fail("out of memory: could not allocate {} bytes", bytes);
  live_ = LiveBytes(bytes);
}

void Buffer::release() { unmap_guarded(block_, capacity_); }

std::byte* Buffer::data() const { return static_cast<std::byte*>(block_); }

}  // namespace gradfuse::detail
