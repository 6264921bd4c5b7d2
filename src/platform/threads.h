#pragma once

#include <chrono>
#include <functional>

namespace gradfuse::detail {

/// Starts up to `count` detached threads that run `work(0)`, `work(1)` and so on, and returns how
/// many the system allowed. They take no signals, since those are the host program's, and they may
/// use all the cores of the process, even if the caller is pinned to one.
int start_background_threads(int count, const std::function<void(int)>& work);

/// Lets another thread have this core.
void yield_core();

void sleep_for(std::chrono::milliseconds time);

}  // namespace gradfuse::detail
