#include "command/model_file.h"

#include "export/program.h"
#include "io/input_file.h"
#include "onnx/network.h"

namespace gradfuse::detail::command {
namespace {

/// By its contents, since people rename files. A damaged one is told by its name.
bool is_program_file(const std::filesystem::path& path) {
  return io::files::InputFile("gradfuse", path).bytes().starts_with("GRADFUSE") ||
         path.extension() == ".gfp";
}

std::vector<onnx::Port> ports_of(const Outline& outline, const std::vector<TensorType>& types,
                                 const Shape& symbols, std::string_view kind) {
  const auto name_of = [&](const Dim& symbol) {
    return fmt::format("size{}", position_of(symbol, symbols));
  };
  std::vector<onnx::Port> ports;
  for (const std::string& path : leaf_paths(outline)) {
    const TensorType& type = types[ports.size()];
    std::vector<onnx::Port::Size> shape;
    for (const Dim& size : type.shape)
      shape.push_back(size.is_symbolic() ? onnx::Port::Size(to_string(size, name_of)) : hint(size));
    const bool is_named = !path.empty() && std::isdigit(static_cast<unsigned char>(path[0])) == 0;
    ports.push_back(
        {is_named ? path : fmt::format("{}{}", kind, path), type.dtype, std::move(shape)});
  }
  return ports;
}

Summary::Signature signature_of(const std::string& name, const Overload& overload) {
  const ProgramCase& general = overload.cases[0];
  return {name,
          ports_of(overload.arguments, overload.argument_types(), overload.symbols(), "input"),
          ports_of(general.result, general.result_types(), overload.symbols(), "output")};
}

const Overload& forward_of(const ExportedProgram& program) {
  const auto& entries = state_of(program).entries;
  if (!entries.contains("forward")) fail<FormatError>("the program has no entry point forward");
  return entries.find("forward")->second[0];
}

Summary summarize_program(const ExportedProgram& program) {
  Summary summary{"a program file"};
  for (const auto& [name, overloads] : state_of(program).entries) {
    for (const Overload& overload : overloads) {
      summary.signatures.push_back(signature_of(name, overload));
      const Graph& graph = overload.cases[0].graph();
      for (NodeId id = 0; id < graph.size(); ++id) {
        if (graph[id].prim != Prim::Input)
          ++summary.operators[std::string(info(graph[id].prim).name)];
      }
    }
  }
  for (const auto& [name, weight] : program.weights())
    summary.weights.push_back({name, weight, weight.trainable() ? "trainable" : "frozen"});
  return summary;
}

Summary summarize_network(const importer::Network& network) {
  Summary summary{fmt::format("an ONNX model of operator set {}, written by {}", network.opset,
                              network.producer),
                  {{"", network.inputs, network.outputs}},
                  network.operators};
  summary.refusals = importer::describe_refusals(network);
  for (const importer::Initializer& each : network.initializers)
    summary.weights.push_back({each.name, each.tensor, network.refusals.empty() ? "constant" : ""});
  for (const size_t position : network.weights)
    summary.weights[position].role =
        network.initializers[position].trainable ? "trainable" : "frozen";
  return summary;
}

std::variant<onnx::Model, ExportedProgram> load_either(const std::filesystem::path& path) {
  if (is_program_file(path)) return load_program(path);
  return onnx::load(path);
}

}  // namespace

Summary summarize(const std::filesystem::path& path) {
  return is_program_file(path) ? summarize_program(load_program(path))
                               : summarize_network(importer::read_network(path));
}

ModelFile::ModelFile(const std::filesystem::path& path) : model_(load_either(path)) {
  const auto* model = std::get_if<onnx::Model>(&model_);
  signature_ = model ? Summary::Signature{"", model->inputs(), model->outputs()}
                     : signature_of("", forward_of(std::get<ExportedProgram>(model_)));
}

std::map<std::string, Variable> ModelFile::weights() const {
  return std::visit([](const auto& model) { return model.weights(); }, model_);
}

std::vector<Tensor> ModelFile::run(const std::vector<Tensor>& inputs) const {
  if (const auto* model = std::get_if<onnx::Model>(&model_)) return (*model)(inputs).all();
  const auto& program = std::get<ExportedProgram>(model_);
  const Outlined arguments{forward_of(program).arguments, tree::flatten(inputs)};
  std::vector<Tensor> results;
  for (const tree::Leaf& leaf : call_program(program, "forward", arguments).flat.leaves)
    results.push_back(leaf.value());
  return results;
}

ExportedProgram ModelFile::program(const onnx::Sizes& sizes) const {
  if (const auto* model = std::get_if<onnx::Model>(&model_)) return model->to_program(sizes);
  if (!sizes.empty())
    fail("a program file keeps the sizes that it has, so --size is for ONNX models");
  return std::get<ExportedProgram>(model_);
}

}  // namespace gradfuse::detail::command
