// ONNX models, the command, and what the backend of torch.compile needs.

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/variant.h>

#include <set>

#include "command_line.h"
#include "core/tensor_state.h"
#include "trees.h"

namespace gradfuse::python {
namespace {

using PortParts =
    std::tuple<std::string, std::optional<DType>, std::optional<std::vector<onnx::Port::Size>>>;

/// A model without its weights, which the Python module holds.
struct OnnxNetwork {
  tree::Structure structure;
  std::vector<PortParts> inputs, outputs;

  onnx::Model with(const std::vector<Variable>& weights) const {
    return tree::unflatten<onnx::Model>(structure,
                                        std::vector<tree::Leaf>(weights.begin(), weights.end()));
  }
};

std::vector<PortParts> parts_of_ports(const std::vector<onnx::Port>& ports) {
  std::vector<PortParts> parts;
  for (const auto& [name, dtype, shape] : ports) parts.emplace_back(name, dtype, shape);
  return parts;
}

auto load_onnx(const std::filesystem::path& path, const AnyDevice& device) {
  const onnx::Model model = released([&] { return onnx::load(path, {device.operator Device()}); });
  std::vector<std::pair<std::string, Variable>> weights;
  for (const auto& [name, leaf] : tree::flatten_with_path(model))
    weights.emplace_back(name, *leaf.variable());
  return std::pair(OnnxNetwork{tree::flatten(model).structure, parts_of_ports(model.inputs()),
                               parts_of_ports(model.outputs())},
                   std::move(weights));
}

template <class Inputs>
std::vector<Tensor> run_onnx(const OnnxNetwork& self, const std::vector<Variable>& weights,
                             const Inputs& inputs) {
  return released([&] { return self.with(weights).forward(inputs).all(); });
}

/// Each tensor itself if nothing else has its memory, and else a copy, so that another library may
/// write to it.
std::vector<Tensor> exclusive(const nb::list& tensors) {
  std::vector<Tensor> own;
  std::set<PyObject*> seen;
  for (const nb::handle item : tensors) {
    const auto& tensor = nb::cast<const Tensor&>(item);
    const bool is_alone = seen.insert(item.ptr()).second && detail::is_held_only_by(tensor, 1);
    own.push_back(is_alone ? tensor : detail::own_copy(tensor));
  }
  return own;
}

}  // namespace

void bind_importing(nb::module_& module) {
  nb::class_<OnnxNetwork>(module, "_OnnxNetwork")
      .def_ro("inputs", &OnnxNetwork::inputs)
      .def_ro("outputs", &OnnxNetwork::outputs)
      .def("run", &run_onnx<std::vector<Tensor>>)
      .def("run", &run_onnx<onnx::Inputs>)
      .def("example_inputs", [](const OnnxNetwork& self, const std::vector<Variable>& weights,
                                const onnx::Sizes& sizes) {
        return released([&] { return self.with(weights).example_inputs(sizes); });
      });
  module.def("_load_onnx", &load_onnx, "path"_a, "device"_a);
  module.def("_exclusive", &exclusive, "tensors"_a);
  module.def("_run_command", [](const std::vector<nb::bytes>& arguments) {
    std::vector<std::string> words;
    for (const nb::bytes& argument : arguments)
      words.emplace_back(argument.c_str(), argument.size());
    return released([&] { return detail::run_command(words); });
  });
}

}  // namespace gradfuse::python
