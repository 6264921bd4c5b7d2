#include <gradfuse/settings.h>

#include "core/diagnostics.h"
#include "core/support/thread_pool.h"

namespace gradfuse {

void set_num_threads(int count) {
  const detail::OpScope op("set_num_threads", std::source_location());
  detail::set_thread_count(count);
}

int get_num_threads() { return detail::thread_count(); }

}  // namespace gradfuse
