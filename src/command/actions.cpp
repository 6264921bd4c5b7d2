#include "command/actions.h"

#include <gradfuse/gradfuse.h>

#include <iostream>
#include <set>

#include "command/model_file.h"
#include "core/diagnostics.h"
#include "core/support/stopwatch.h"
#include "onnx/network.h"
#include "onnx/reading/source.h"
#include "platform/files.h"

namespace gradfuse::detail::command {
namespace {

using importer::names_of, importer::printable;
using Ports = std::vector<onnx::Port>;
using Path = std::filesystem::path;
using Rows = std::vector<std::pair<std::string, std::string>>;

void print_section(const std::string& title, const Rows& rows) {
  size_t width = 0;
  for (const auto& row : rows) width = std::max(width, printable(row.first).size());
  std::cout << "\n" << printable(title) << "\n";
  for (const auto& [name, text] : rows)
    std::cout << fmt::format("  {:{}}  {}\n", printable(name), width, printable(text));
}

Rows rows_of(const Ports& ports) {
  Rows rows;
  for (const onnx::Port& port : ports) rows.emplace_back(port.name, importer::type_of_port(port));
  return rows;
}

/// NumPy's default is `float64`, and some tokenisers give `int32`. Neither is worth an error.
Tensor suited(const Tensor& x, const onnx::Port& port) {
  const DType dtype = port.dtype.value_or(x.dtype());
  const bool widens = is_integer(x.dtype()) && dtype == int64 && x.dtype() != uint64;
  return widens || (is_floating_point(x.dtype()) && is_floating_point(dtype)) ? x.to(dtype) : x;
}

/// An `.npy` file with no name is for the first input that has nothing yet.
std::vector<Tensor> read_inputs(const std::vector<std::string>& given, const Ports& ports) {
  io::NamedTensors named;
  std::vector<Tensor> unnamed;
  const auto add = [&](const std::string& name, const Tensor& x) {
    if (std::ranges::find(ports, name, &onnx::Port::name) == ports.end())
      fail("the inputs are {}, but got {}", names_of(ports), importer::in_quotes(name));
    if (!named.emplace(name, x).second) fail("got the input {} twice", importer::in_quotes(name));
  };
  for (const std::string& text : given) {
    const auto port = std::ranges::find_if(
        ports, [&](const onnx::Port& each) { return text.starts_with(each.name + "="); });
    if (port != ports.end()) {
      add(port->name, io::load_npy(text.substr(port->name.size() + 1)));
    } else if (text.ends_with(".npz") || text.ends_with(".safetensors")) {
      for (const auto& [name, x] :
           text.ends_with(".npz") ? io::load_npz(text) : io::load_safetensors(text))
        add(name, x);
    } else if (text.find('=') != std::string::npos && !path_exists(text)) {
      add(text.substr(0, text.find('=')), {});
    } else {
      unnamed.push_back(io::load_npy(text));
    }
  }
  if (named.size() + unnamed.size() != ports.size())
    fail("needs the inputs {}, but got {} in all", names_of(ports), named.size() + unnamed.size());
  std::vector<Tensor> inputs;
  auto next = unnamed.begin();
  for (const onnx::Port& port : ports)
    inputs.push_back(suited(named.contains(port.name) ? named[port.name] : *next++, port));
  return inputs;
}

/// Normal numbers, or ones for integers, which are then valid as tokens and as masks.
std::vector<Tensor> made_up_inputs(const Ports& ports, const onnx::Sizes& sizes) {
  std::vector<Tensor> inputs;
  std::set<std::string> used;
  for (const onnx::Port& port : ports) {
    if (!port.dtype || !port.shape)
      fail("needs a file for the input {}, whose type is not declared",
           importer::in_quotes(port.name));
    const std::vector<onnx::Port::Size>& declared = *port.shape;
    const Shape shape = importer::example_shape(declared, ports, sizes, 1);
    for (const onnx::Port::Size& size : declared) {
      if (const auto* name = std::get_if<std::string>(&size)) used.insert(*name);
    }
    inputs.push_back(is_floating_point(port.dtype.value_or(float32))
                         ? randn(shape, {port.dtype})
                         : contiguous(ones(shape, {port.dtype})));
  }
  for (const auto& [name, size] : sizes) {
    if (!used.contains(name))
      fail("the free sizes are [{}], but got {}", printable(comma_list(used)), name);
  }
  return inputs;
}

void save_tensors(const Path& path, const io::NamedTensors& tensors) {
  if (path.extension() == ".safetensors") return io::save(path, tensors);
  if (path.extension() == ".npz") return io::save_npz(path, tensors);
  if (path.extension() != ".npy" || tensors.size() != 1) {
    fail("the outputs need a file that ends in {}.safetensors or .npz, but got {}",
         tensors.size() == 1 ? ".npy, " : "", path.string());
  }
  io::save_npy(path, tensors.begin()->second);
}

}  // namespace

bool inspect(const Request& request) {
  const Summary summary = summarize(request.model);
  std::cout << printable(fmt::format("{} is {}", request.model.string(), summary.kind)) << "\n";
  for (const auto& [name, inputs, outputs] : summary.signatures) {
    print_section(name.empty() ? "Inputs" : "Inputs of " + name, rows_of(inputs));
    print_section(name.empty() ? "Outputs" : "Outputs of " + name, rows_of(outputs));
  }
  Rows operators, weights;
  for (const auto& [name, count] : summary.operators)
    operators.emplace_back(name, std::to_string(count));
  print_section("Operators", operators);
  int64_t numbers = 0;
  double bytes = 0;
  for (const auto& [name, tensor, role] : summary.weights) {
    weights.emplace_back(name,
                         fmt::format("{}{}{}", type_name(tensor), role.empty() ? "" : ", ", role));
    numbers += tensor.numel().specialize();
    bytes += static_cast<double>(tensor.numel() * itemsize(tensor.dtype()));
  }
  print_section(fmt::format("Weights: {} numbers, {:.1f} MB", numbers, bytes / 1e6), weights);
  std::cout << (summary.refusals.empty() ? "\nAll of it is supported.\n"
                                         : "\nNot supported\n" + summary.refusals);
  return summary.refusals.empty();
}

void run(const Request& request) {
  const ModelFile model(request.model);
  const std::vector<Tensor> results = model.run(read_inputs(request.inputs, model.inputs()));
  io::NamedTensors named;
  for (size_t i = 0; i < results.size(); ++i) named[model.outputs()[i].name] = results[i];
  if (!request.output.empty()) save_tensors(request.output, named);
  for (size_t i = 0; i < results.size(); ++i) {
    std::cout << printable(model.outputs()[i].name) << ": " << type_name(results[i]) << "\n";
    if (request.output.empty()) std::cout << results[i] << "\n";
  }
}

void bench(const Request& request) {
  const ModelFile model(request.model);
  if (!request.inputs.empty() && !request.sizes.empty())
    fail("takes --size only without input files");
  const std::vector<Tensor> inputs = request.inputs.empty()
                                         ? made_up_inputs(model.inputs(), request.sizes)
                                         : read_inputs(request.inputs, model.inputs());
  const auto compiled = compile([&](const std::vector<Tensor>& given) { return model.run(given); },
                                {.name = request.model.filename().string(), .frozen = true});
  const auto timed_call = [&] {
    const Timer watch;
    compiled(inputs);
    return watch.seconds();
  };
  Rows given;
  for (size_t i = 0; i < inputs.size(); ++i)
    given.emplace_back(model.inputs()[i].name, type_name(inputs[i]));
  print_section(
      request.inputs.empty() ? "Inputs, made up. --size changes their free sizes" : "Inputs",
      given);
  std::cout << "\n" << std::flush;
  const double first = timed_call();
  std::vector<double> times;
  for (const Timer watch; times.size() < 3 || watch.seconds() < request.seconds;)
    times.push_back(timed_call());
  std::ranges::sort(times);
  compiler::Explanation explanation = compiled.explain(inputs);
  explanation.guards.clear();
  explanation.graph.clear();
  explanation.check.clear();
  std::cout << to_string(explanation);
  print_section(fmt::format("Time on {} threads", get_num_threads()),
                {{"first call", fmt::format("{:.3f} s", first)},
                 {"later calls", fmt::format("{:.3f} ms, the median of {}",
                                             1e3 * times[times.size() / 2], times.size())}});
}

void convert(const Request& request) {
  const Path extension = request.output.extension();
  if (extension != ".gfp" && extension != ".safetensors")
    fail("writes a program to a .gfp file, or weights to a .safetensors one, but got {}",
         request.output.string());
  const ModelFile model(request.model);
  if (extension == ".gfp") return model.program(request.sizes).save(request.output);
  io::save(request.output, model.weights());
}

void emit(const Request& request) {
  if (request.output.extension() != ".o")
    fail("needs a file that ends in .o, but got {}", request.output.string());
  EmitOptions options = request.emit;
  if (options.name.empty()) {
    options.name = request.output.stem().string();
    std::ranges::replace_if(
        options.name, [](char letter) { return letter == '-' || letter == '.' || letter == ' '; },
        '_');
  }
  ModelFile(request.model).program(request.sizes).emit_object(request.output, options);
}

}  // namespace gradfuse::detail::command
