#include <gradfuse/settings.h>

#include "backends/native/thread_pool.h"
#include "core/diagnostics.h"

namespace gradfuse {

void set_num_threads(int count) {
  const detail::OpScope op("set_num_threads", std::source_location());
  detail::native::set_thread_count(count);
}

int get_num_threads() { return detail::native::thread_count(); }

}  // namespace gradfuse
