#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/variant.h>

#include "trees.h"

namespace gradfuse::python {
namespace {

using detail::Outline;
using detail::Outlined;

/// The entry point, whether it is a further signature, the function, and the tuple of its
/// arguments.
using Method = std::tuple<std::string, bool, nb::callable, nb::tuple>;

/// `outline_of` is a function of the package.
Outlined outlined(nb::handle outline_of, nb::handle tree) {
  tree::Flat flat = tree::flatten(Tree{nb::borrow(tree)});
  return {nb::cast<Outline>(outline_of(tree)), std::move(flat)};
}

ExportedProgram export_methods(const std::vector<Method>& methods, nb::handle module,
                               std::optional<bool> dynamic, Phase phase, nb::handle outline_of) {
  ExportOptions options{dynamic, phase};
  for (const auto& [name, overloads, function, example] : methods) {
    const auto body = [outline_of, own = nb::handle(function)](const tree::Flat& flat) {
      const nb::gil_scoped_acquire locked;
      return outlined(outline_of, own(*read_tree(flat)));
    };
    options.methods.push_back({name, overloads, outlined(outline_of, example), body});
  }
  const auto named = tree::flatten_with_path(Tree{nb::borrow(module)});
  return released([&] { return detail::export_methods(options, named, nowhere); });
}

}  // namespace

void bind_export(nb::module_& module) {
  using enum Outline::Kind;
  nb::enum_<Outline::Kind>(module, "_OutlineKind")
      .value("LEAF", Leaf)
      .value("NONE", None)
      .value("VALUE", Value)
      .value("TUPLE", Tuple)
      .value("LIST", List)
      .value("DICT", Dict)
      .value("RECORD", Record);
  nb::class_<Outline>(module, "_Outline")
      .def(nb::init<Outline::Kind, Outline::Value, std::vector<Outline::Value>,
                    std::vector<Outline>>(),
           "kind"_a, "value"_a = false, "keys"_a = nb::list(), "children"_a = nb::list())
      .def_ro("kind", &Outline::kind)
      .def_ro("value", &Outline::value)
      .def_ro("keys", &Outline::keys)
      .def_ro("children", &Outline::children);
  nb::class_<ExportedProgram>(module, "_Program")
      .def("call",
           [](const ExportedProgram& self, const std::string& entry_point,
              const nb::tuple& arguments, nb::handle outline_of) {
             const Outlined given = outlined(outline_of, arguments);
             Outlined result =
                 released([&] { return detail::call_program(self, entry_point, given); });
             std::vector<Tensor> leaves;
             for (const tree::Leaf& leaf : result.flat.leaves) leaves.push_back(leaf.value());
             return std::pair(std::move(result.outline), std::move(leaves));
           })
      .def("entry_points", &ExportedProgram::entry_points)
      .def("weights", [](const ExportedProgram& self) { return self.weights(); })
      .def("save", [](const ExportedProgram& self,
                      const std::filesystem::path& path) { released([&] { self.save(path); }); })
      .def("emit_object",
           [](const ExportedProgram& self, const std::filesystem::path& path,
              const std::string& name, const std::string& cpu, const std::string& triple) {
             released([&] { self.emit_object(path, {name, cpu, triple}); });
           });
  module.def("_export", &export_methods, "methods"_a, "module"_a.none(), "dynamic"_a.none(),
             "phase"_a, "outline_of"_a);
  module.def("_load_program",
             bound(+[](const std::filesystem::path& path, const AnyDevice& device) {
               return load_program(path, {device.operator Device()});
             }),
             "path"_a, "device"_a);
  module.def("_is_exporting", &compiler::is_exporting,
             "Whether this thread is capturing for `export_program`.");
}

}  // namespace gradfuse::python
