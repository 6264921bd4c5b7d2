#pragma once

#include <gradfuse/detail/module_call.h>
#include <gradfuse/tree.h>

#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace gradfuse {

namespace detail {

using NamedVariables = std::vector<std::pair<std::string, Variable>>;

GRADFUSE_API NamedVariables
trainable_variables(const std::vector<std::pair<std::string, tree::Leaf>>& leaves);

GRADFUSE_API std::vector<tree::Leaf> cast_leaves(std::span<const tree::Leaf> leaves, DType dtype);

/// Whether `forward` takes one `Operand`, which must then be built on the caller's line.
template <class Module>
concept TakesOperand = requires(const Module& module) {
  static_cast<Tensor (Module::*)(const Operand&) const>(&Module::forward);
};

}  // namespace detail

/// Each trainable variable of a tree once, with its dotted path.
template <class Tree>
std::vector<std::pair<std::string, Variable>> named_parameters(const Tree& model) {
  return detail::trainable_variables(tree::flatten_with_path(model));
}

/// Each trainable variable of a tree once.
template <class Tree>
std::vector<Variable> parameters(const Tree& model) {
  std::vector<Variable> variables;
  for (auto& named : named_parameters(model)) variables.push_back(std::move(named.second));
  return variables;
}

namespace nn {

/// The base of a layer or a model: a struct with `GRADFUSE_FIELDS` and a const `forward`, which
/// calling it runs. Modules are move-only, so that a copy cannot tie weights by accident; `clone`
/// makes an independent one.
template <class Derived>
class Module {
 public:
  using GradfuseBase = Module;

  // Public, so that a derived struct stays an aggregate that can be built from its fields.
  // NOLINTBEGIN(bugprone-crtp-constructor-accessibility)
  Module() = default;
  Module(Module&&) noexcept = default;
  // NOLINTEND(bugprone-crtp-constructor-accessibility)
  Module& operator=(Module&&) noexcept = default;
  ~Module() = default;

  template <class... Args>
    requires(sizeof...(Args) != 1 || !detail::TakesOperand<Derived>)
  auto operator()(Args&&... args) const {
    return detail::call_module(static_cast<const Derived&>(*this), std::forward<Args>(args)...);
  }

  template <detail::TakesOperand Self = Derived>
  Tensor operator()(const Operand& x) const {
    return detail::call_module(static_cast<const Self&>(*this), x);
  }
};

/// A copy of a tree whose floating-point tensors and variables have another dtype. Variables that
/// shared a cell still share one.
template <class Tree>
Tree cast(const Tree& model, DType dtype) {
  const tree::Flat flat = tree::flatten(model);
  return tree::unflatten<Tree>(flat.structure, detail::cast_leaves(flat.leaves, dtype));
}

/// Applies its layers in turn. A layer is a module, a function such as `relu`, or a lambda that
/// captures nothing. In a tree, their names are their positions.
template <class... Layers>
struct Sequential final : Module<Sequential<Layers...>> {
  explicit Sequential(Layers... layers) : layers(std::move(layers)...) {}

  Tensor forward(const Operand& x) const {
    Tensor value = x.tensor();
    std::apply([&](const auto&... layer) { ((value = layer(value)), ...); }, layers);
    return value;
  }

  std::tuple<Layers...> layers;
};

}  // namespace nn

template <class... Layers>
struct detail::TreeNode<nn::Sequential<Layers...>> {
  using Values = nn::Sequential<Layers...>;

  static void write(TreeWriter& writer, const Values& sequence) {
    size_t position = 0;
    std::apply([&](const auto&... layer) { (write_layer(writer, position++, layer), ...); },
               sequence.layers);
  }
  static Values read(TreeReader& reader) { return Values{read_layer<Layers>(reader)...}; }

 private:
  template <class Layer>
  static void write_layer(TreeWriter& writer, size_t position, const Layer& layer) {
    if constexpr (std::is_pointer_v<Layer>) {
      writer.identity(reinterpret_cast<intptr_t>(layer));
    } else if constexpr (!std::is_empty_v<Layer>) {
      write_child(writer, position, layer);
    }
  }

  template <class Layer>
  static Layer read_layer(TreeReader& reader) {
    if constexpr (std::is_pointer_v<Layer>) {
      return reader.number<Layer>();
    } else if constexpr (std::is_empty_v<Layer>) {
      return {};
    } else {
      return read_child<Layer>(reader);
    }
  }
};

}  // namespace gradfuse
