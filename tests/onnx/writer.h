#pragma once

#include <gradfuse/gradfuse.h>
#include <protozero/pbf_writer.hpp>

#include <fstream>

/// Small ONNX models, as the bytes of their messages.
namespace onnx_writer {

using Field = std::pair<uint32_t, std::variant<int64_t, float, std::string>>;
using Names = std::vector<std::string>;

inline std::string message(const std::vector<Field>& fields) {
  std::string bytes;
  protozero::pbf_writer writer(bytes);
  for (const auto& [number, value] : fields) {
    if (const auto* integer = std::get_if<int64_t>(&value)) writer.add_int64(number, *integer);
    if (const auto* real = std::get_if<float>(&value)) writer.add_float(number, *real);
    if (const auto* text = std::get_if<std::string>(&value)) writer.add_string(number, *text);
  }
  return bytes;
}

inline std::string repeated(uint32_t number, const Names& values) {
  std::string bytes;
  for (const std::string& value : values) bytes += message({{number, value}});
  return bytes;
}

inline int64_t code_of(gradfuse::DType dtype) {
  return dtype == gradfuse::float32 ? 1 : dtype == gradfuse::int64 ? 7 : 9;
}

/// Of `float32`, `int64` or `bool_`.
inline std::string tensor(const std::string& name, const gradfuse::Tensor& x) {
  std::vector<Field> fields = {{8, name}, {2, code_of(x.dtype())}};
  for (const gradfuse::Dim& size : x.shape()) fields.emplace_back(1, size.specialize());
  for (const double value : x.to_vector<double>()) {
    if (x.dtype() == gradfuse::float32) {
      fields.emplace_back(4, static_cast<float>(value));
    } else {
      fields.emplace_back(x.dtype() == gradfuse::int64 ? 7 : 5, static_cast<int64_t>(value));
    }
  }
  return message(fields);
}

inline std::string port(const std::string& name,
                        const std::vector<gradfuse::onnx::Port::Size>& shape,
                        gradfuse::DType dtype = gradfuse::float32) {
  Names sizes;
  for (const auto& size : shape) {
    const auto* fixed = std::get_if<int64_t>(&size);
    sizes.push_back(fixed ? message({{1, *fixed}}) : message({{2, std::get<std::string>(size)}}));
  }
  return message(
      {{1, name}, {2, message({{1, message({{1, code_of(dtype)}, {2, repeated(1, sizes)}})}})}});
}

/// One with no declared type.
inline std::string port(const std::string& name) { return message({{1, name}}); }

inline std::string integer(const std::string& name, int64_t value) {
  return message({{1, name}, {3, value}, {20, int64_t{2}}});
}

inline std::string integers(const std::string& name, const std::vector<int64_t>& values) {
  std::vector<Field> fields = {{1, name}, {20, int64_t{7}}};
  for (const int64_t value : values) fields.emplace_back(8, value);
  return message(fields);
}

inline std::string subgraph(const std::string& name, const std::string& graph) {
  return message({{1, name}, {6, graph}, {20, int64_t{5}}});
}

inline std::string node(const std::string& op, const Names& inputs, const Names& outputs,
                        const Names& attributes = {}) {
  return repeated(1, inputs) + repeated(2, outputs) + message({{4, op}}) + repeated(5, attributes);
}

inline std::string graph(const Names& nodes, const Names& inputs, const Names& outputs,
                         const Names& initializers = {}) {
  return repeated(1, nodes) + repeated(5, initializers) + repeated(11, inputs) +
         repeated(12, outputs);
}

inline std::string function(const std::string& name, const Names& nodes, const Names& inputs,
                            const Names& outputs) {
  return message({{1, name}}) + repeated(4, inputs) + repeated(5, outputs) + repeated(7, nodes);
}

inline std::string model(const std::string& graph, const Names& functions = {}) {
  return message({{7, graph}, {8, message({{2, int64_t{21}}})}}) + repeated(25, functions);
}

/// From `pixels` of shape (batch, 2, 2) to three `scores` for each image. It flattens as exporters
/// do, with a shape that it computes.
inline std::string classifier() {
  namespace gf = gradfuse;
  return model(graph(
      {node("Shape", {"pixels"}, {"batch"}, {integer("end", 1)}),
       node("Concat", {"batch", "rest"}, {"shape"}, {integer("axis", 0)}),
       node("Reshape", {"pixels", "shape"}, {"rows"}),
       node("Gemm", {"rows", "out.weight", "out.bias"}, {"sums"}),
       node("Tanh", {"sums"}, {"scores"})},
      {port("pixels", {"batch", 2, 2})}, {port("scores", {"batch", 3})},
      {tensor("out.weight", gf::reshape(gf::linspace(-1, 1, 12), {4, 3})),
       tensor("out.bias", gf::linspace(0, 0.5, 3)), tensor("rest", gf::tensor({int64_t{-1}}))}));
}

/// Gives `x` to the power of 8, and its powers on the way, from a loop that calls a function. It
/// also gives `abs(x)`, from a branch.
inline std::string with_control_flow() {
  namespace gf = gradfuse;
  const std::string body =
      graph({node("Squared", {"old"}, {"new"})}, {port("i"), port("goes"), port("old")},
            {port("goes"), port("new"), port("old")});
  const std::string same = graph({}, {}, {port("x")}),
                    negated = graph({node("Neg", {"x"}, {"y"})}, {}, {port("y")});
  return model(
      graph({node("Loop", {"three", "", "x"}, {"last", "powers"}, {subgraph("body", body)}),
             node("Greater", {"x", "zero"}, {"is_positive"}),
             node("If", {"is_positive"}, {"size"},
                  {subgraph("then_branch", same), subgraph("else_branch", negated)})},
            {port("x", {})}, {port("last"), port("powers"), port("size")},
            {tensor("three", gf::tensor(int64_t{3})), tensor("zero", gf::tensor(0.F))}),
      {function("Squared", {node("Mul", {"a", "a"}, {"b"})}, {"a"}, {"b"})});
}

inline std::filesystem::path saved(const std::filesystem::path& path, std::string_view bytes) {
  std::ofstream(path, std::ios::binary) << bytes;
  return path;
}

}  // namespace onnx_writer
