#pragma once

#include <cstdint>

/// How often this thread has taken memory from the heap, by any route.
int64_t allocations_so_far();
