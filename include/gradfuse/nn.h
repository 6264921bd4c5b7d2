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

struct LinearOptions {
  bool bias = true;
  DType dtype = float32;
};

/// `x` times the transpose of `weight`, plus `bias`. Both start uniform within ±1/√in_features.
struct GRADFUSE_API Linear final : Module<Linear> {
  Linear(const Dim& in_features, const Dim& out_features, const LinearOptions& options = {});
  Linear(FromFields, Variable weight, std::optional<Variable> bias)
      : weight(std::move(weight)), bias(std::move(bias)) {}

  Tensor forward(const Operand& x) const;

  /// Of shape (out_features, in_features).
  Variable weight;
  std::optional<Variable> bias;
  GRADFUSE_FIELDS(weight, bias)
};

}  // namespace nn
}  // namespace gradfuse
