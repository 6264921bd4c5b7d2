#include "core/gpu/memory.h"

#include <algorithm>
#include <atomic>
#include <map>
#include <vector>

#include "core/allocator.h"
#include "core/diagnostics.h"
#include "core/gpu/driver.h"
#include "platform/mutex.h"

namespace gradfuse::detail::gpu {
namespace {

constexpr size_t least_block = 256;

struct FreedBlocks {
  struct Kind {
    Device device;
    std::vector<std::byte*> blocks;
  };
  std::mutex mutex;
  /// By the GPU's number and the size.
  std::map<std::pair<int, size_t>, Kind> kinds;
};

constinit Lazy<FreedBlocks> freed_blocks;
constinit std::atomic<int64_t> bytes_in_use = 0, bytes_in_cache = 0;

std::byte* take_cached(Device device, size_t size) {
  const Lock lock(freed_blocks.get().mutex);
  std::vector<std::byte*>& blocks = freed_blocks.get().kinds[{device.index(), size}].blocks;
  if (blocks.empty()) return nullptr;
  std::byte* block = blocks.back();
  blocks.pop_back();
  bytes_in_cache -= static_cast<int64_t>(size);
  return block;
}

void put_in_cache(Device device, size_t size, std::byte* block) {
  const Lock lock(freed_blocks.get().mutex);
  FreedBlocks::Kind& kind = freed_blocks.get().kinds[{device.index(), size}];
  kind.device = device;
  kind.blocks.push_back(block);
  bytes_in_cache += static_cast<int64_t>(size);
  bytes_in_use -= static_cast<int64_t>(size);
}

}  // namespace

Block allocate(Device device, size_t bytes) {
  const OnGpu gpu(device);
  const size_t size = size_class(std::clamp(bytes, least_block, size_t{1} << 62));
  std::byte* block = take_cached(device, size);
  if (!block) {
    Outcome outcome = gpu->allocate(&block, size);
    if (outcome == out_of_memory && free_cached_memory() > 0) outcome = gpu->allocate(&block, size);
    if (outcome == out_of_memory) {
      fail("out of memory on {}: could not allocate {} bytes beside the {} that are in use", device,
           bytes, live_bytes());
    }
    gpu.check(outcome);
  }
  bytes_in_use += static_cast<int64_t>(size);
  return {block, [=](std::byte* own) { put_in_cache(device, size, own); }};
}

int64_t live_bytes() { return bytes_in_use; }

int64_t cached_bytes() { return bytes_in_cache; }

int64_t free_cached_memory() {
  decltype(FreedBlocks::kinds) kinds;
  int64_t bytes = 0;
  {
    const Lock lock(freed_blocks.get().mutex);
    kinds.swap(freed_blocks.get().kinds);
    bytes = bytes_in_cache.exchange(0);
  }
  const auto release = [](const Driver& driver, void* block) {
    return driver.free(static_cast<std::byte*>(block));
  };
  for (const auto& [key, kind] : kinds) {
    for (std::byte* block : kind.blocks) after_all_work(kind.device, release, block);
  }
  return bytes;
}

}  // namespace gradfuse::detail::gpu
