#include "core/diagnostics.h"
#include "trees.h"

namespace gradfuse::python {
namespace {

/// Python's tape records inside `with`, and not from its construction.
struct ScopedTape {
  TapeOptions options;
  std::optional<GradientTape> tape = {};

  GradientTape& entered() {
    if (!tape)
      detail::fail<AutodiffError>("a GradientTape records inside `with`, but was never entered");
    return *tape;
  }
};

void bind_tape(nb::module_& module) {
  const auto gradient = [](ScopedTape& self, nb::handle targets, nb::handle sources,
                           const std::optional<AnyOperand>& seed, bool create_graph,
                           bool allow_unused) {
    const Tree from{nb::borrow(targets)};
    const Tree to{nb::borrow(sources)};
    const GradientOptions options{seed ? Operand(*seed).tensor() : Tensor(), create_graph,
                                  allow_unused};
    return AnyObject(
        released([&] { return self.entered().gradient(from, to, options, nowhere); }).object);
  };
  nb::class_<ScopedTape>(module, "GradientTape",
                         "Records operations on watched values, inside `with`.")
      .def(
          "__init__",
          [](ScopedTape* self, bool watch_variables) { new (self) ScopedTape{{watch_variables}}; },
          nb::kw_only(), "watch_variables"_a = true)
      .def(
          "__enter__",
          [](ScopedTape& self) -> ScopedTape& {
            if (self.tape)
              detail::fail<AutodiffError>(
                  "a GradientTape can be entered once, but was entered again");
            self.tape.emplace(self.options);
            return self;
          },
          nb::rv_policy::none)
      .def("__exit__", [](ScopedTape& self, const nb::args&) { self.entered().stop(); })
      .def(
          "stop", [](ScopedTape& self) { self.entered().stop(); }, "Ends the recording early.")
      .def(
          "watch",
          [](ScopedTape& self, nb::handle values) {
            self.entered().watch(Tree{nb::borrow(values)}, nowhere);
          },
          "tree"_a, "Follows later uses of every tensor and variable in a tree.")
      .def("gradient", gradient, "targets"_a, "sources"_a, nb::kw_only(), "seed"_a = nb::none(),
           "create_graph"_a = false, "allow_unused"_a = false,
           "The gradient of the sum of the targets, as a tree shaped like the sources.");
}

std::pair<Tensor, AnyObject> differentiate(const nb::callable& function, nb::handle inputs) {
  const Tree tree{nb::borrow(inputs)};
  const auto write = [&](detail::TreeWriter& writer) {
    detail::TreeNode<Tree>::write(writer, tree);
  };
  const auto body = [&](const tree::Flat& flat) {
    const nb::gil_scoped_acquire locked;
    const nb::object result = function(read_tree(flat));
    AnyOperand value;
    if (!nb::try_cast(result, value)) {
      detail::fail<AutodiffError>(
          "grad: the function must return a floating-point scalar, but returned a {}",
          nb::inst_name(result).c_str());
    }
    return Operand(value).tensor();
  };
  auto [value, gradient] = released([&] { return detail::differentiate(write, body, nowhere); });
  return {std::move(value), read_tree(gradient)};
}

}  // namespace

void bind_transforms(nb::module_& module) {
  bind_tape(module);
  module.def("_differentiate", &differentiate);
}

}  // namespace gradfuse::python
