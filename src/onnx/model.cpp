#include <gradfuse/marks.h>

#include <ranges>
#include <set>

#include "core/gpu/placement.h"
#include "onnx/call.h"
#include "onnx/reading/source.h"

namespace gradfuse::detail::importer {

std::string type_of_port(const onnx::Port& port) {
  std::string text(port.dtype ? to_string(*port.dtype) : "tensor");
  if (!port.shape) return text;
  std::vector<std::string> sizes;
  for (const onnx::Port::Size& size : *port.shape) {
    const auto* name = std::get_if<std::string>(&size);
    sizes.push_back(!name ? std::to_string(std::get<int64_t>(size)) : name->empty() ? "?" : *name);
  }
  return fmt::format("{}[{}]", text, comma_list(sizes));
}

std::string names_of(const std::vector<onnx::Port>& ports) {
  std::vector<std::string> names;
  for (const onnx::Port& port : ports) names.push_back(in_quotes(port.name));
  return comma_list(names);
}

std::string describe_refusals(const Network& network) {
  constexpr size_t most_named = 20;
  std::string text;
  for (const auto& [what, places] : network.refusals) {
    const size_t named = std::min(places.size(), most_named);
    text += fmt::format("  {}: {}", what, comma_list(std::span(places).first(named)));
    text += named < places.size() ? fmt::format(" and {} more\n", places.size() - named) : "\n";
  }
  return text;
}

namespace {

/// Raises unless the tensor is as the file declares it. `named` has the free sizes so far.
void check_input(const onnx::Port& port, const Tensor& x, const Frame& frame,
                 std::map<std::string_view, Dim>& named) {
  const auto problem = [&] {
    return fmt::format("the input {} must be {}, but got {}{}", in_quotes(port.name),
                       type_of_port(port), x.dtype(), in_message(x.shape()));
  };
  if (port.dtype && x.dtype() != *port.dtype && x.dtype() != frame.actual(*port.dtype))
    fail<DTypeError>("{}", problem());
  if (!port.shape) return;
  if (port.shape->size() != x.shape().size()) fail<ShapeError>("{}", problem());
  for (size_t axis = 0; axis < x.shape().size(); ++axis) {
    const Dim& size = x.shape()[axis];
    const auto* name = std::get_if<std::string>(&(*port.shape)[axis]);
    if (!name && size != std::get<int64_t>((*port.shape)[axis])) fail<ShapeError>("{}", problem());
    if (!name || name->empty()) continue;
    // Files reuse names for sizes that differ, so that is no error. Comparing equal ones tells a
    // capture that they are one symbol.
    const Dim& first = named.emplace(*name, size).first->second;
    if (hint(first) == hint(size)) static_cast<void>(first == size);
  }
}

Tensor example_for(const onnx::Port& port, const std::vector<onnx::Port>& all,
                   const onnx::Sizes& sizes) {
  if (!port.dtype || !port.shape)
    fail("the model does not give the dtype and the shape of its input {}", in_quotes(port.name));
  Tensor example = contiguous(ones(example_shape(*port.shape, all, sizes, 2), {port.dtype}));
  for (size_t axis = 0; axis < port.shape->size(); ++axis) {
    const auto* name = std::get_if<std::string>(&(*port.shape)[axis]);
    if (name && !sizes.contains(*name))
      example = compiler::mark_dynamic(example, static_cast<int64_t>(axis));
  }
  return example;
}

}  // namespace

Shape example_shape(const std::vector<onnx::Port::Size>& declared,
                    const std::vector<onnx::Port>& inputs, const onnx::Sizes& sizes,
                    int64_t batch) {
  const auto is_inner = [&](const onnx::Port::Size& size) {
    return std::ranges::any_of(inputs, [&](const onnx::Port& port) {
      return port.shape && std::ranges::count(*port.shape | std::views::drop(1), size) > 0;
    });
  };
  Shape shape;
  for (const onnx::Port::Size& size : declared) {
    const auto* name = std::get_if<std::string>(&size);
    if (!name) {
      shape.push_back(std::get<int64_t>(size));
    } else if (sizes.contains(*name)) {
      shape.push_back(sizes.at(*name));
    } else {
      shape.push_back(shape.empty() && (name->empty() || !is_inner(size)) ? batch : 64);
    }
  }
  return shape;
}

}  // namespace gradfuse::detail::importer

namespace gradfuse::onnx {

using namespace detail::importer;
using detail::fail;

Outputs::Outputs(std::vector<Tensor> all, std::shared_ptr<const std::vector<Port>> ports)
    : Tensor(all.size() == 1 ? all[0] : Tensor()), all_(std::move(all)), ports_(std::move(ports)) {}

const Tensor& Outputs::at(size_t position) const {
  if (position >= all_.size())
    fail<IndexError>("the model has {} outputs, and so no number {}", all_.size(), position);
  return all_[position];
}

const Tensor& Outputs::at(std::string_view name) const {
  const auto port = std::ranges::find(*ports_, name, &Port::name);
  if (port == ports_->end())
    fail<IndexError>("the outputs are {}, but got {}", names_of(*ports_), in_quotes(name));
  return all_[port - ports_->begin()];
}

Outputs Model::forward(const std::vector<Tensor>& inputs) const {
  const Network& network = *network_;
  const detail::OpScope op("onnx.Model", detail::Place());
  if (inputs.size() != network.inputs.size()) {
    fail<ShapeError>("needs the inputs {}, but got {} in all", names_of(network.inputs),
                     inputs.size());
  }
  Frame frame(network, std::vector<Tensor>(weights_.begin(), weights_.end()));
  std::map<std::string_view, Dim> named;
  std::vector<Value> values;
  for (size_t i = 0; i < inputs.size(); ++i) {
    check_input(network.inputs[i], inputs[i], frame, named);
    values.emplace_back(inputs[i], network.narrow_inputs[i]);
  }
  std::vector<Tensor> results;
  const Device device = detail::device_for(inputs);
  for (const Value& result : frame.run(network.main, values)) {
    // One that follows from sizes alone has been made on the CPU.
    results.push_back(device.is_cuda() ? detail::placed(result.tensor(), device) : result.tensor());
  }
  return {std::move(results), {network_, &network.outputs}};
}

Outputs Model::forward(const Inputs& inputs) const {
  const detail::OpScope op("onnx.Model", detail::Place());
  const std::vector<Port>& ports = network_->inputs;
  for (const auto& [name, tensor] : inputs) {
    if (std::ranges::find(ports, name, &Port::name) == ports.end())
      fail<ShapeError>("the inputs are {}, but got {}", names_of(ports), in_quotes(name));
  }
  std::vector<Tensor> ordered;
  for (const Port& port : ports) {
    if (!inputs.contains(port.name)) fail<ShapeError>("needs the input {}", in_quotes(port.name));
    ordered.push_back(inputs.at(port.name));
  }
  return forward(ordered);
}

const std::vector<Port>& Model::inputs() const { return network_->inputs; }

const std::vector<Port>& Model::outputs() const { return network_->outputs; }

std::map<std::string, Variable> Model::weights() const {
  std::map<std::string, Variable> named;
  for (size_t i = 0; i < weights_.size(); ++i)
    named.emplace(network_->initializers[network_->weights[i]].name, weights_[i]);
  return named;
}

std::vector<Tensor> Model::example_inputs(const Sizes& sizes) const {
  const detail::OpScope op("example_inputs", detail::Place());
  std::set<std::string> free;
  std::vector<Tensor> examples;
  for (const Port& port : inputs()) {
    examples.push_back(example_for(port, inputs(), sizes));
    for (const Port::Size& size : port.shape.value_or(std::vector<Port::Size>())) {
      if (const auto* name = std::get_if<std::string>(&size)) free.insert(in_quotes(*name));
    }
  }
  for (const auto& [name, size] : sizes) {
    if (!free.contains(in_quotes(name)))
      fail<ShapeError>("the free sizes are [{}], but got {}", detail::comma_list(free),
                       in_quotes(name));
  }
  return examples;
}

ExportedProgram Model::to_program(const Sizes& sizes) const {
  detail::Outlined example = detail::outlined(example_inputs(sizes));
  example.outline.kind = detail::Outline::Kind::Tuple;
  const auto body = [this](const tree::Flat& flat) {
    return detail::outlined((*this)(detail::rebuilt<std::vector<Tensor>>(flat)));
  };
  return detail::export_methods({.methods = {{"forward", false, std::move(example), body}}},
                                tree::flatten_with_path(*this), {});
}

Model load(const std::filesystem::path& path, const LoadOptions& options) {
  Network network = read_network(path);
  if (!network.refusals.empty()) {
    const std::string lines = describe_refusals(network);
    throw FormatError(fmt::format("onnx.load: {} has what is not supported:\n{}", path.string(),
                                  lines.substr(0, lines.size() - 1)));
  }
  std::vector<Variable> weights;
  for (const size_t position : network.weights) {
    Initializer& weight = network.initializers[position];
    // The network lets go of the values, which training replaces.
    weights.emplace_back(detail::moved(std::exchange(weight.tensor, {}), options.device),
                         VariableOptions{weight.trainable});
  }
  return detail::Access::make<Model>(std::make_shared<const Network>(std::move(network)),
                                     std::move(weights));
}

}  // namespace gradfuse::onnx

namespace gradfuse::detail {

void TreeNode<onnx::Outputs>::write(TreeWriter& writer, const Values& outputs) {
  writer.keep(outputs.ports_);
  writer.length(outputs.all_.size());
  if (outputs.all_.size() == 1) return writer.leaf(outputs.all_[0]);
  for (size_t i = 0; i < outputs.all_.size(); ++i)
    write_child(writer, (*outputs.ports_)[i].name, outputs.all_[i]);
}

onnx::Outputs TreeNode<onnx::Outputs>::read(TreeReader& reader) {
  auto ports = reader.kept<std::vector<onnx::Port>>();
  return {read_child<std::vector<Tensor>>(reader), std::move(ports)};
}

Outline TreeNode<onnx::Outputs>::outline(const Values& outputs, int64_t& leaves) {
  if (outputs.all_.size() == 1) return outline_of(outputs.all_[0], leaves);
  Outline record = outline_of(outputs.all_, leaves);
  record.kind = Outline::Kind::Record;
  for (const onnx::Port& port : *outputs.ports_) record.keys.emplace_back(port.name);
  return record;
}

void TreeNode<onnx::Model>::write(TreeWriter& writer, const Values& model) {
  const importer::Network& network = *model.network_;
  writer.mode(mode_of(model));
  writer.identity(reinterpret_cast<intptr_t>(&network));
  writer.keep(model.network_);
  for (size_t i = 0; i < model.weights_.size(); ++i)
    write_child(writer, network.initializers[network.weights[i]].name, model.weights_[i]);
}

onnx::Model TreeNode<onnx::Model>::read(TreeReader& reader) {
  const std::optional<Phase> mode = reader.mode();
  reader.number<int64_t>();
  const auto network = reader.kept<importer::Network>();
  std::vector<Variable> weights;
  while (weights.size() < network->weights.size()) weights.push_back(reader.variable());
  auto model = Access::make<onnx::Model>(network, std::move(weights));
  mode_of(model).set(mode);
  return model;
}

}  // namespace gradfuse::detail
