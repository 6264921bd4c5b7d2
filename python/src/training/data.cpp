#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>

#include "trees.h"

namespace gradfuse::python {
namespace {

/// A loader that takes a path, and a device as a keyword.
template <Tensor (*Load)(const std::filesystem::path&, const io::ArrayOptions&)>
void bind_loader(nb::module_& module, const char* name, const char* doc) {
  module.def(name, bound(+[](const std::filesystem::path& path, OptionalDevice device) {
               return Load(path, {to_device(device).value_or(Device())});
             }),
             "path"_a, nb::kw_only(), "device"_a = nb::none(), doc);
}

void bind_files(nb::module_& module) {
  bind_loader<io::load_npy>(module, "_load_npy", "Reads an array in NumPy's format.");
  module.def("_save_npy", bound(io::save_npy), "path"_a, "x"_a,
             "Writes an array in NumPy's format.");
  module.def("_load_npz",
             bound(+[](const std::filesystem::path& path, const std::vector<std::string>& names,
                       OptionalDevice device) {
               return io::load_npz(path, names, {to_device(device).value_or(Device())});
             }),
             "path"_a, "names"_a = nb::tuple(), nb::kw_only(), "device"_a = nb::none(),
             "The arrays of an archive that NumPy wrote: all, or those with these names.");
  module.def("_save_npz",
             bound(+[](const std::filesystem::path& path, const io::NamedTensors& arrays,
                       bool compressed) { io::save_npz(path, arrays, {compressed}); }));
  module.def("_load_safetensors",
             bound(+[](const std::filesystem::path& path, bool mapped, OptionalDevice device) {
               return io::load_safetensors(path, {mapped, to_device(device).value_or(Device())});
             }),
             "path"_a, nb::kw_only(), "mapped"_a = false, "device"_a = nb::none(),
             "The tensors of a file, of a sharded one's index, or of a model's folder. They are "
             "copies, or with mapped, views of the files.");
  module.def("_load_metadata", bound(io::load_metadata), "path"_a,
             "The text beside the tensors of a file, of a sharded one, or of a model's folder.");
  module.def("_save",
             [](const std::filesystem::path& path, nb::handle tree, const io::Metadata& metadata) {
               const detail::NamedTree named = name_tree(whole_tree(tree).object);
               released([&] { detail::save_tree(path, named, {metadata}); });
             });
  module.def("_load_into", [](nb::handle tree, const io::NamedTensors& tensors, bool strict) {
    const detail::NamedTree named = name_tree(tree);
    const io::LoadReport report =
        released([&] { return detail::load_tree(named, tensors, {strict}); });
    return std::pair(report.missing, report.unexpected);
  });
}

}  // namespace

void bind_data(nb::module_& module) {
  using Batches = io::Batches<Tree>;
  bind_files(module);
  bind_loader<io::load_idx>(module, "_load_idx", "Reads an IDX file, plain or gzipped.");
  nb::class_<Batches>(module, "_Batches")
      .def(
          "__init__",
          [](Batches* self, nb::handle data, int64_t batch_size, bool shuffle, bool drop_last,
             const std::optional<Generator>& generator) {
            const Tree tree{nb::borrow(data)};
            released(
                [&] { new (self) Batches(tree, batch_size, {shuffle, drop_last, generator}); });
          },
          "data"_a, "batch_size"_a, "shuffle"_a, "drop_last"_a, "generator"_a.none())
      .def("size", &Batches::size)
      .def("batch", [](const Batches& self, int64_t index) {
        return AnyObject(released([&] { return self[index]; }).object);
      });
}

}  // namespace gradfuse::python
