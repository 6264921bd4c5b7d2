#include "platform/threads.h"

#include <csignal>
#include <thread>

#include "platform/cores.h"

namespace gradfuse::detail {

int start_background_threads(int count, const std::function<void(int)>& work) {
  const cpu_set_t cores = cores_of_process();
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  int started = 0;
  try {
    for (; started < count; ++started) {
      std::thread([=] {
        sched_setaffinity(0, sizeof cores, &cores);
        work(started);
      }).detach();
    }
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the count tells the caller.
  }
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  return started;
}

void yield_core() { std::this_thread::yield(); }

void sleep_for(std::chrono::milliseconds time) { std::this_thread::sleep_for(time); }

}  // namespace gradfuse::detail
