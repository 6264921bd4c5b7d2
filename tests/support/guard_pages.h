#pragma once

#include <cstddef>

/// Memory between two pages that fault, since sanitizers do not see generated code. It touches the
/// page after it, or with `GUARDED_SIDE=start` the one before. Every float in it is a NaN. Gives
/// null if the memory cannot be had.
std::byte* map_guarded(size_t bytes);
void unmap_guarded(void* memory, size_t bytes);
