#pragma once

#include <gradfuse/detail/function_ref.h>

#include <cstdint>

namespace gradfuse::detail {

/// How many threads run a kernel, the calling one included.
int thread_count();
void set_thread_count(int count);

/// Does the tasks in [begin, end). No two threads have the same number `thread` at once.
using TaskRange = FunctionRef<void(int64_t begin, int64_t end, int thread)>;

/// Does each of `tasks` tasks once, on up to `threads` threads of which the caller is number 0.
/// If the pool is busy, the caller does them all. `work` must not throw.
void parallel_for(int64_t tasks, int threads, TaskRange work);

/// The same, for a `work(task, thread)` that may throw. It rethrows the exception of the failed
/// task with the lowest number. The threads poll for a stop before each task, and all stop if the
/// caller does.
void parallel_try(int64_t tasks, int threads, FunctionRef<void(int64_t, int)> work);

}  // namespace gradfuse::detail
