#pragma once

#include <gradfuse/context/device.h>

#include <cstddef>
#include <memory>

namespace gradfuse::detail::gpu {

/// Memory on a GPU. The driver's own calls wait for all work, so a freed block goes to a cache.
/// There is one stream, so it can be used again at once, even if queued work still needs it.
using Block = std::shared_ptr<std::byte>;

/// Raises if the GPU has too little, even after the cache has been emptied.
Block allocate(Device device, size_t bytes);

int64_t live_bytes();
int64_t cached_bytes();
/// Returns how many bytes were cached.
int64_t free_cached_memory();

}  // namespace gradfuse::detail::gpu
