#include "backends/cpu/options.h"

#include <algorithm>

#include "core/support/thread_pool.h"

namespace gradfuse::detail::cpu {

int PlanOptions::usable_threads() const {
  return threads == 0 ? thread_count() : std::min(threads, thread_count());
}

}  // namespace gradfuse::detail::cpu
