#pragma once

#include <gradfuse/context/settings.h>
#include <gradfuse/tree.h>

#include <ranges>

namespace gradfuse::detail {

/// Unlike `tree::flatten`, this takes any value, and skips what is not a tree.
template <class T>
void collect_tensors(const T& value, std::vector<Tensor>& tensors) {
  if constexpr (std::same_as<T, Operand>) {
    tensors.push_back(value.tensor());
  } else if constexpr (std::same_as<T, Tensor> || std::same_as<T, Variable>) {
    tensors.push_back(value);
  } else if constexpr (requires { value.gradfuse_fields(); }) {
    collect_tensors(value.gradfuse_fields(), tensors);
  } else if constexpr (std::ranges::range<const T>) {
    if constexpr (!std::same_as<std::ranges::range_value_t<const T>, T>) {
      for (const auto& part : value) collect_tensors(part, tensors);
    }
  } else if constexpr (requires { std::tuple_size<T>::value; }) {
    std::apply([&](const auto&... parts) { (collect_tensors(parts, tensors), ...); }, value);
  } else if constexpr (requires { value.has_value() && (*value, true); }) {
    if (value.has_value()) collect_tensors(*value, tensors);
  }
}

/// Runs `forward` in the module's mode, between the context's hooks.
template <class Module, class... Args>
auto call_module(const Module& module, Args&&... args) {
  const ModeScope mode(module);
  if (const ModuleHooks& hooks = module_hooks(); !hooks.on_forward_begin && !hooks.on_forward_end)
    return module.forward(std::forward<Args>(args)...);

  // NOLINTNEXTLINE(performance-unnecessary-copy-initialization): a hook may replace the hooks.
  const ModuleHooks hooks = module_hooks();
  const ModuleRef self(Access(), module);
  std::vector<Tensor> inputs;
  (collect_tensors(args, inputs), ...);
  if (hooks.on_forward_begin) hooks.on_forward_begin(self, inputs);
  if constexpr (std::is_void_v<decltype(module.forward(std::forward<Args>(args)...))>) {
    module.forward(std::forward<Args>(args)...);
    if (hooks.on_forward_end) hooks.on_forward_end(self, inputs, {});
  } else {
    auto result = module.forward(std::forward<Args>(args)...);
    std::vector<Tensor> output;
    collect_tensors(result, output);
    if (hooks.on_forward_end) hooks.on_forward_end(self, inputs, output);
    return result;
  }
}

}  // namespace gradfuse::detail
