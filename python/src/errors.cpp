#include <atomic>

#include "bindings.h"
#include "core/diagnostics.h"
#include "platform/mutex.h"

namespace gradfuse::python {
namespace {

// The library may warn on a worker thread or under a lock, where taking the GIL could deadlock.
constinit std::mutex warnings_mutex;
constinit detail::Lazy<std::vector<std::string>> warnings;
constinit std::atomic<bool> has_warnings = false;

void queue_warning(std::string_view message) {
  const detail::Lock lock(warnings_mutex);
  warnings.get().emplace_back(message);
  has_warnings = true;
}

const char* class_of(const Error& error) {
  if (dynamic_cast<const ShapeError*>(&error)) return "ShapeError";
  if (dynamic_cast<const DTypeError*>(&error)) return "DTypeError";
  if (dynamic_cast<const IndexError*>(&error)) return "IndexError";
  if (dynamic_cast<const LinAlgError*>(&error)) return "LinAlgError";
  if (dynamic_cast<const ConvergenceError*>(&error)) return "ConvergenceError";
  if (dynamic_cast<const AutodiffError*>(&error)) return "AutodiffError";
  if (dynamic_cast<const HandleError*>(&error)) return "HandleError";
  if (dynamic_cast<const FormatError*>(&error)) return "FormatError";
  if (dynamic_cast<const compiler::GraphCaptureError*>(&error)) return "GraphCaptureError";
  if (dynamic_cast<const compiler::InvalidBackend*>(&error)) return "InvalidBackend";
  return "Error";
}

}  // namespace

void flush_warnings() {
  if (!has_warnings.load(std::memory_order_relaxed)) return;
  std::vector<std::string> messages;
  {
    const detail::Lock lock(warnings_mutex);
    messages.swap(warnings.get());
    has_warnings = false;
  }
  for (const std::string& message : messages) {
    if (PyErr_WarnFormat(PyExc_RuntimeWarning, 1, "%s", message.c_str()) != 0)
      throw nb::python_error();
  }
}

nb::object exception_for(const std::exception& error) {
  if (const auto* raised = dynamic_cast<const nb::python_error*>(&error))
    return nb::borrow(raised->value());
  // A message may hold a path that is not UTF-8.
  const auto message = nb::steal(PyUnicode_DecodeUTF8(
      error.what(), static_cast<Py_ssize_t>(std::strlen(error.what())), "replace"));
  const auto* own = dynamic_cast<const Error*>(&error);
  if (!own) return nb::handle(PyExc_RuntimeError)(message);
  const nb::object type = nb::module_::import_("gradfuse._errors").attr(class_of(*own));
  if (const auto* invalid = dynamic_cast<const compiler::InvalidBackend*>(own))
    return type(message, invalid->name, invalid->suggestions);
  if (const auto* handle = dynamic_cast<const HandleError*>(own)) {
    constexpr std::array kinds = {"no_owner", "foreign", "stale", "out_of_range"};
    return type(message, kinds.at(static_cast<size_t>(handle->kind)));
  }
  return type(message);
}

void bind_errors() {
  detail::set_warning_handler(queue_warning);
  nb::register_exception_translator([](const std::exception_ptr& thrown, void*) {
    try {
      std::rethrow_exception(thrown);
    } catch (const Error& error) {
      const nb::object exception = exception_for(error);
      PyErr_SetObject(exception.type().ptr(), exception.ptr());
    }
  });
}

}  // namespace gradfuse::python
