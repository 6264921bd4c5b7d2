#include "bindings.h"
#include "runtime/capture/capture.h"
#include "runtime/dispatch/operation.h"

namespace gradfuse::python {
namespace {

/// The text of a file's name, which then stays alive. Null for one of the package's own.
const char* lasting_name(nb::handle file) {
  // The GIL guards these.
  static constinit PyObject* known = nullptr;
  if (!known) known = nb::dict().release().ptr();
  const auto names = nb::borrow<nb::dict>(known);
  if (!names.contains(file)) {
    const nb::module_ os = nb::module_::import_("os");
    const nb::object folder = os.attr("path").attr("dirname");
    const nb::object package = folder(nb::module_::import_("gradfuse").attr("__file__"));
    const bool own = nb::cast<bool>(file.attr("startswith")(package + os.attr("sep")));
    names[file] = own ? nb::none() : os.attr("fsencode")(file);
  }
  const nb::object name = names[file];
  return name.is_none() ? nullptr : PyBytes_AsString(name.ptr());
}

detail::Place users_line() {
  for (auto frame = nb::borrow(reinterpret_cast<PyObject*>(PyEval_GetFrame()));
       frame && !frame.is_none(); frame = frame.attr("f_back")) {
    if (const char* file = lasting_name(frame.attr("f_code").attr("co_filename")))
      return {file, static_cast<uint32_t>(std::max(
                        PyFrame_GetLineNumber(reinterpret_cast<PyFrameObject*>(frame.ptr())), 0))};
  }
  return {};
}

bool is_wanted() {
  return detail::current_capture() || detail::this_context().observers.size() > 0;
}

}  // namespace

CallersLine::CallersLine()
    : before_(std::exchange(detail::thread_state.foreign_place,
                            is_wanted() ? users_line() : detail::Place())) {}

CallersLine::~CallersLine() { detail::thread_state.foreign_place = before_; }

}  // namespace gradfuse::python
