#include "bindings.h"
#include "core/stop.h"
#include "runtime/isolation.h"

namespace gradfuse::python {
namespace {

constinit unsigned long main_thread = 0;

/// Runs the Python handlers of the signals that have arrived, as the interpreter does between two
/// statements. That of Ctrl-C raises KeyboardInterrupt, unless the user has set another.
void run_signal_handlers() {
  if (PyThread_get_thread_ident() != main_thread) return;
  const nb::gil_scoped_acquire locked;
  const detail::Isolation isolation;
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
}

}  // namespace

void bind_signals() {
  main_thread = nb::cast<unsigned long>(
      nb::module_::import_("threading").attr("main_thread")().attr("ident"));
  // The thread that forks is the child's main one.
  pthread_atfork(nullptr, nullptr, [] { main_thread = PyThread_get_thread_ident(); });
  detail::handle_signals = run_signal_handlers;
}

}  // namespace gradfuse::python
