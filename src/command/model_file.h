#pragma once

#include <gradfuse/onnx.h>

namespace gradfuse::detail::command {

/// What the command shows of a model without running it.
struct Summary {
  std::string kind;
  /// An ONNX model has one, with no name.
  struct Signature {
    std::string name;
    std::vector<onnx::Port> inputs, outputs;
  };
  std::vector<Signature> signatures = {};
  std::map<std::string, int64_t> operators = {};
  struct Weight {
    std::string name;
    Tensor tensor;
    std::string_view role;
  };
  std::vector<Weight> weights = {};
  /// A line for each thing that is not supported.
  std::string refusals = {};
};

Summary summarize(const std::filesystem::path& path);

/// An ONNX model, or the entry point `forward` of a program file.
class ModelFile {
 public:
  explicit ModelFile(const std::filesystem::path& path);

  const std::vector<onnx::Port>& inputs() const { return signature_.inputs; }
  const std::vector<onnx::Port>& outputs() const { return signature_.outputs; }
  std::map<std::string, Variable> weights() const;

  std::vector<Tensor> run(const std::vector<Tensor>& inputs) const;
  /// The sizes of an ONNX model that are not given stay symbolic.
  ExportedProgram program(const onnx::Sizes& sizes) const;

 private:
  std::variant<onnx::Model, ExportedProgram> model_;
  Summary::Signature signature_;
};

}  // namespace gradfuse::detail::command
