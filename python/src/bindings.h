#pragma once

#include <gradfuse/gradfuse.h>
#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>
#include <nanobind/typing.h>
#include <unistd.h>

#include "casters.h"
#include "core/diagnostics.h"

namespace gradfuse::python {

namespace nb = nanobind;
using namespace nb::literals;

/// The caller's line comes from `CallersLine`, where it is wanted.
inline constexpr detail::Location nowhere;

/// Any object, which stubs show as `Any`.
using AnyObject = nb::typed<nb::object, nb::any>;

/// An object that the library may copy and drop without the GIL.
using Shared = std::shared_ptr<const nb::object>;

inline Shared share(nb::handle object) {
  return {new nb::object(nb::borrow(object)), [](nb::object* own) {
            if (nb::is_alive()) {
              const nb::gil_scoped_acquire locked;
              own->reset();
            }
            own->release();
            delete own;
          }};
}

/// Raises the library's warnings so far through Python's `warnings`.
void flush_warnings();

class WithoutGil {
 public:
  WithoutGil() = default;
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;
  ~WithoutGil() {
    try {
      PyEval_RestoreThread(state_);
    } catch (...) {
      // While it exits, Python ends a daemon thread here by unwinding it, which would abort.
      while (true) pause();
    }
  }

 private:
  PyThreadState* state_ = PyEval_SaveThread();
};

/// Tells the library the line of the user's Python code, if a capture or an observer may report it
/// later. An error that is raised at once has its traceback.
class CallersLine {
 public:
  CallersLine();
  CallersLine(const CallersLine&) = delete;
  CallersLine& operator=(const CallersLine&) = delete;
  ~CallersLine();

 private:
  detail::Place before_;
};

/// Runs the library without the GIL.
template <class Work>
auto released(const Work& work) {
  const auto run = [&] {
    const CallersLine line;
    const WithoutGil unlocked;
    return work();
  };
  if constexpr (std::is_void_v<decltype(work())>) {
    run();
    flush_warnings();
  } else {
    auto result = run();
    flush_warnings();
    return result;
  }
}

template <class T>
struct ParameterFor {
  using Type = T;
};
template <>
struct ParameterFor<const Operand&> {
  using Type = const AnyOperand&;
};
template <>
struct ParameterFor<const StoredOperand&> {
  using Type = const RealOption&;
};
template <>
struct ParameterFor<double> {
  using Type = const PlainReal&;
};

template <class T>
using Parameter = ParameterFor<T>::Type;

/// A function as Python calls it: it takes anything that can be an operand, and runs `released`.
template <class Result, class... Args>
auto bound(Result (*function)(Args...)) {
  return
      [function](Parameter<Args>... args) { return released([&] { return function(args...); }); };
}

/// The two classes that have every operator and method.
struct TensorClasses {
  nb::class_<Tensor> tensor;
  nb::class_<Variable> variable;

  template <class... Args>
  void def(const Args&... args) {
    tensor.def(args...);
    variable.def(args...);
  }
  template <class... Args>
  void def_property(const Args&... args) {
    tensor.def_prop_ro(args...);
    variable.def_prop_ro(args...);
  }
};

/// The exception that Python sees for an error.
nb::object exception_for(const std::exception& error);

void bind_errors();
void bind_symbolic_numbers(nb::module_& module);
void bind_signals();
void bind_devices(nb::module_& module);
TensorClasses bind_tensors(nb::module_& module);
void bind_exchange(nb::module_& module, TensorClasses& classes);
void bind_arrays(nb::module_& module, TensorClasses& classes);
/// It needs the classes of generators and optimisers too.
void bind_pickling(nb::module_& module, TensorClasses& classes);

void bind_trees(nb::module_& module);
void bind_transforms(nb::module_& module);
/// `gradfuse.compiler` gives what these bind its public names.
void bind_backends(nb::module_& module);
void bind_compile(nb::module_& module);
void bind_marks(nb::module_& module);
void bind_export(nb::module_& module);
void bind_importing(nb::module_& module);

void bind_function_transforms(nb::module_& module);
void bind_solvers(nb::module_& module);
void bind_sparse(nb::module_& module);
void bind_modules(nb::module_& module);
void bind_optimizers(nb::module_& module);
void bind_data(nb::module_& module);
void bind_dist(nb::module_& module);

void bind_session(nb::module_& module);
void bind_traces(nb::module_& module);
void bind_tape(nb::module_& module);
void bind_context(nb::module_& module);

}  // namespace gradfuse::python
