#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>

#include "trees.h"

namespace gradfuse::python {
namespace {

void bind_files(nb::module_& module) {
  module.def("_load_npy", bound(io::load_npy), "path"_a, "Reads an array in NumPy's format.");
  module.def("_save_npy", bound(io::save_npy), "path"_a, "x"_a,
             "Writes an array in NumPy's format.");
  module.def("_load_npz", bound(io::load_npz), "path"_a, "names"_a = nb::tuple(),
             "The arrays of an archive that NumPy wrote: all, or those with these names.");
  module.def("_save_npz",
             bound(+[](const std::filesystem::path& path, const io::NamedTensors& arrays,
                       bool compressed) { io::save_npz(path, arrays, {compressed}); }));
  module.def("_load_safetensors", bound(+[](const std::filesystem::path& path, bool mapped) {
               return io::load_safetensors(path, {mapped});
             }),
             "path"_a, nb::kw_only(), "mapped"_a = false,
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
  module.def("_load_idx", bound(io::load_idx), "path"_a, "Reads an IDX file, plain or gzipped.");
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
