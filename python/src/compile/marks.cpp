#include <thread>

#include "compile/backends.h"
#include "core/diagnostics.h"
#include "trees.h"

namespace gradfuse::python {
namespace {

using detail::NamedTree;

/// `function` and `out_shapes` take the tree of all arguments.
AnyObject call_opaque(int opacity, const std::string& name, const AnyObject& function,
                      const AnyObject& out_shapes, const AnyObject& arguments) {
  const auto on_trees = [](nb::handle callable) {
    return [callable = references_of_body ? references_of_body->share(callable)
                                          : share(callable)](const tree::Flat& flat) {
      const nb::gil_scoped_acquire locked;
      return name_tree((*callable)(read_tree(flat)));
    };
  };
  const NamedTree named = name_tree(arguments);
  const auto run = on_trees(function), find_shapes = on_trees(out_shapes);
  const detail::TreeFunction shapes = find_shapes;
  const bool has_shapes = !out_shapes.is_none();
  return read_tree(released([&] {
    return detail::call_opaque(static_cast<detail::Opacity>(opacity), name, named, run,
                               has_shapes ? &shapes : nullptr);
  }));
}

AnyObject run_eagerly(int opacity, const std::string& name, const AnyObject& function) {
  if (!detail::is_recorded(static_cast<detail::Opacity>(opacity))) return function();
  return read_tree(detail::run_recorded(name, [&] { return tree::flatten(Tree{function()}); }));
}

AnyObject constant_result(const detail::ConstantResults& results, const AnyObject& function,
                          const AnyObject& arguments) {
  const auto write = [&](detail::TreeWriter& writer) { write_tree(writer, arguments); };
  return *std::static_pointer_cast<const nb::object>(
      results.find_or_make(typeid(Tree), write, [&] { return share(function()); }));
}

/// `function` takes the tree of all arguments, and `compile` a flat function, its inputs and its
/// number.
AnyObject call_nested(const detail::Nesting& nesting, const AnyObject& function,
                      const AnyObject& compile, const AnyObject& arguments) {
  const tree::Flat flat = tree::flatten(Tree{arguments});
  const auto run = [function = share(function)](const tree::Flat& given) {
    const nb::gil_scoped_acquire locked;
    return tree::flatten(Tree{(*function)(read_tree(given))});
  };
  const auto run_flat = [&](const compiler::Runner& flat_f, const std::vector<Tensor>& inputs,
                            uint64_t number) {
    const nb::gil_scoped_acquire locked;
    return to_tensors(compile(from_runner(flat_f), inputs, number),
                      "compile_nested_output: compile_fn");
  };
  return read_tree(released([&] { return nesting.call(typeid(Tree), flat, run, run_flat); }));
}

/// Python's scope lasts for a `with`, and not from its construction.
struct ScopedDisable {
  /// If it is never left, it must not be undone later, when other scopes are open.
  std::vector<compiler::CaptureDisabled*> entered;
  std::thread::id thread;
};

void bind_disable_capture(nb::module_& module) {
  nb::class_<ScopedDisable>(
      module, "_disable_capture",
      "Inside `with`, is_compiling() is false and compiled functions run uncompiled.")
      .def(nb::init<>())
      .def("__enter__",
           [](ScopedDisable& self) {
             if (!self.entered.empty() && self.thread != std::this_thread::get_id())
               detail::fail(
                   "disable_capture: serves one thread at a time, but was entered on another");
             self.thread = std::this_thread::get_id();
             self.entered.push_back(new compiler::CaptureDisabled());
           })
      .def("__exit__", [](ScopedDisable& self, const nb::args&) {
        if (self.entered.empty() || self.thread != std::this_thread::get_id())
          detail::fail("disable_capture: must be left on the thread that entered it");
        delete self.entered.back();
        self.entered.pop_back();
      });
}

}  // namespace

void bind_marks(nb::module_& module) {
  module.def("_is_compiling", &compiler::is_compiling, "Whether this thread is capturing.");
  module.def(
      "_reset", bound(&compiler::reset),
      "Forgets every capture and assumed constant. Marks, backends and compiled kernels stay.");
  module.def(
      "_mark_static", bound(&compiler::mark_static), "x"_a, "dim"_a = nb::none(),
      "The same tensor, for which compiled functions fix the size of dim, or of every axis.");
  module.def(
      "_mark_dynamic",
      [](const AnyOperand& x, std::optional<int64_t> dim, std::optional<int64_t> min,
         std::optional<int64_t> max) {
        return released([&] { return compiler::mark_dynamic(x, dim, {min, max}); });
      },
      "x"_a, "dim"_a = nb::none(), nb::kw_only(), "min"_a = nb::none(), "max"_a = nb::none(),
      "The same tensor, for which that size is symbolic from the start, within the bounds.");
  bind_disable_capture(module);
  module.def("_call_opaque", &call_opaque, "opacity"_a, "name"_a, "function"_a,
             "out_shapes"_a.none(), "arguments"_a);
  module.def("_run_opaque_eagerly", &run_eagerly);
  module.def("_raise_disallowed", &detail::raise_disallowed);
  nb::class_<detail::ConstantResults>(module, "_ConstantResults")
      .def(nb::init<std::string>())
      .def("find_or_make", &constant_result);
  nb::class_<detail::Nesting>(module, "_Nesting").def(nb::init<>()).def("call", &call_nested);
}

}  // namespace gradfuse::python
