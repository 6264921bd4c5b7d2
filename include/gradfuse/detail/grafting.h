#pragma once

#include <gradfuse/detail/named_tree.h>

namespace gradfuse::detail {

template <class T>
concept LeafLike = std::convertible_to<T, Tensor> && std::constructible_from<T, Tensor>;

/// `tree` with a `Block` in place of each leaf. Those are rebuilt from the first of `blocks`, which
/// it takes off.
template <class Block, class Tree>
auto grafted(const Tree& tree, std::span<const tree::Flat>& blocks) {
  const auto take = [&]() -> const tree::Flat& {
    return std::exchange(blocks, blocks.subspan(1))[0];
  };
  const auto child = [&](const auto& part) { return grafted<Block>(part, blocks); };
  if constexpr (LeafLike<Tree>) {
    return rebuilt<Block>(take());
  } else if constexpr (LeafLike<Block>) {
    return tree::map([&](const Tensor&) { return take().leaves[0].value(); }, tree);
  } else if constexpr (is_instance<Tree, std::vector>) {
    std::vector<decltype(child(tree[0]))> parts;
    for (const auto& part : tree) parts.push_back(child(part));
    return parts;
  } else if constexpr (is_instance<Tree, std::map>) {
    std::map<typename Tree::key_type, decltype(child(tree.begin()->second)),
             typename Tree::key_compare>
        parts;
    for (const auto& [key, part] : tree) parts.emplace(key, child(part));
    return parts;
  } else if constexpr (is_instance<Tree, std::optional>) {
    return tree ? std::optional(child(*tree)) : std::nullopt;
  } else if constexpr (is_instance<Tree, std::pair>) {
    // Braces evaluate from left to right.
    return std::pair<decltype(child(tree.first)), decltype(child(tree.second))>{child(tree.first),
                                                                                child(tree.second)};
  } else if constexpr (is_instance<Tree, std::tuple>) {
    return std::apply(
        [&](const auto&... parts) {
          return std::tuple<decltype(child(parts))...>{child(parts)...};
        },
        tree);
  } else if constexpr (requires { std::tuple_size<Tree>::value; }) {
    return std::apply(
        [&](const auto&... parts) {
          return std::array<decltype(child(tree[0])), sizeof...(parts)>{child(parts)...};
        },
        tree);
  } else if constexpr (HasFields<Tree>) {
    // The members of a struct cannot change their types, so it becomes their tuple.
    return child(tree.gradfuse_fields());
  } else {
    static_assert(
        std::is_arithmetic_v<Tree> || std::is_enum_v<Tree> || std::same_as<Tree, std::string>,
        "a Jacobian in a tree needs a result of tensors, structs and standard containers");
    return tree;
  }
}

}  // namespace gradfuse::detail
