#pragma once

#include <gradfuse/export.h>
#include <gradfuse/training/module.h>

/// Models in the ONNX format, as modules. `docs/onnx.md` says what is covered.
namespace gradfuse::onnx {

/// An input or an output, as the file declares it under its `name`.
struct Port {
  /// A fixed size, or the name of a free one. That name may be empty.
  using Size = std::variant<int64_t, std::string>;

  std::string name;
  /// @{
  /// Unset where the file does not say.
  std::optional<DType> dtype = {};
  std::optional<std::vector<Size>> shape = {};
  /// @}
};

/// Tensors by the names of a model's inputs.
using Inputs = std::map<std::string, Tensor>;
/// Values for free sizes, by their names.
using Sizes = std::map<std::string, int64_t>;

/// What a model returns. If the model has one output, this is that tensor. Otherwise it is an
/// undefined one, and `at` gives each output.
class GRADFUSE_API Outputs : public Tensor {
 public:
  /// One output, by its place in the graph's order or by its name.
  const Tensor& at(size_t position) const;
  const Tensor& at(std::string_view name) const;
  /// @{
  /// Every output, in the graph's order.
  const std::vector<Tensor>& all() const { return all_; }
  auto begin() const { return all_.begin(); }
  auto end() const { return all_.end(); }
  /// @}

 private:
  friend class Model;
  friend detail::TreeNode<Outputs>;

  Outputs(std::vector<Tensor> all, std::shared_ptr<const std::vector<Port>> ports);

  std::vector<Tensor> all_;
  std::shared_ptr<const std::vector<Port>> ports_;
};

}  // namespace gradfuse::onnx

namespace gradfuse::detail::importer {
struct Network;
}

namespace gradfuse::onnx {

/// A function of public operations, so every transform takes it. As a tree, it has the file's
/// floating-point weights under their names there.
class GRADFUSE_API Model : public nn::Module<Model> {
 public:
  /// Takes the inputs in the graph's order.
  template <std::convertible_to<Tensor>... Each>
  Outputs forward(const Each&... inputs) const {
    return forward(std::vector<Tensor>{Tensor(inputs)...});
  }
  Outputs forward(const std::vector<Tensor>& inputs) const;
  /// Takes the inputs by their names.
  Outputs forward(const Inputs& inputs) const;

  using Module::operator();
  /// For `model({{"pixels", x}})`.
  Outputs operator()(const Inputs& inputs) const { return Module::operator()(inputs); }

  /// @{
  /// What the file declares, in the graph's order.
  const std::vector<Port>& inputs() const;
  const std::vector<Port>& outputs() const;
  /// @}
  /// Frozen ones too, which `parameters` leaves out.
  std::map<std::string, Variable> weights() const;

  /// Inputs of ones. A free size that is not given is marked dynamic, and is 2 if it is only ever a
  /// first axis, and else 64.
  std::vector<Tensor> example_inputs(const Sizes& sizes = {}) const;
  /// Exports it with those inputs, each as an argument of its own.
  ExportedProgram to_program(const Sizes& sizes = {}) const;

 private:
  friend detail::Access;
  friend detail::TreeNode<Model>;

  Model(detail::Access, std::shared_ptr<const detail::importer::Network> network,
        std::vector<Variable> weights)
      : network_(std::move(network)), weights_(std::move(weights)) {}

  std::shared_ptr<const detail::importer::Network> network_;
  std::vector<Variable> weights_;
};

/// Reads a model, and its external data. One that is damaged, or that needs operators which are not
/// supported, is a `FormatError`.
GRADFUSE_API Model load(const std::filesystem::path& path, const LoadOptions& options = {});

}  // namespace gradfuse::onnx

namespace gradfuse::detail {

template <>
struct GRADFUSE_API TreeNode<onnx::Outputs> {
  using Values = onnx::Outputs;
  static void write(TreeWriter& writer, const Values& outputs);
  static Values read(TreeReader& reader);
  /// How an exported program returns it: as a tensor, or else as a record.
  static Outline outline(const Values& outputs, int64_t& leaves);
};

template <>
struct GRADFUSE_API TreeNode<onnx::Model> {
  using Values = onnx::Model;
  static void write(TreeWriter& writer, const Values& model);
  static Values read(TreeReader& reader);
};

}  // namespace gradfuse::detail
