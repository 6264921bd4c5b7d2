#pragma once

#include <gradfuse/detail/function_ref.h>
#include <gradfuse/detail/tree_nodes.h>

/// Makes a struct a tree. Put it in a public section, and list the data members in their order.
#define GRADFUSE_FIELDS(...)                                     \
  auto gradfuse_fields() const { return std::tie(__VA_ARGS__); } \
  static constexpr const char* gradfuse_field_names() { return #__VA_ARGS__; }

namespace gradfuse {

namespace detail {

/// Gives one or more trees to a writer: once for their leaves, and again if a message needs paths.
using WriteTrees = FunctionRef<void(TreeWriter&)>;

GRADFUSE_API TreeDescription describe_written(WriteTrees write);

template <class Tree>
TreeDescription describe_tree(const Tree& value) {
  return describe_written([&](TreeWriter& writer) { TreeNode<Tree>::write(writer, value); });
}

/// Flattens a tree, but hands the modes of its modules to `on_mode` instead of writing them.
template <class Tree>
tree::Flat flatten_without_modes(const Tree& value, FunctionRef<void(const ModuleMode&)> on_mode) {
  tree::Flat flat;
  TreeWriter writer(flat);
  writer.on_mode = &on_mode;
  TreeNode<Tree>::write(writer, value);
  return flat;
}

template <class Tree>
void set_modes(const Tree& value, std::optional<Phase> phase) {
  flatten_without_modes(value, [&](const ModuleMode& mode) { mode.set(phase); });
}

GRADFUSE_API void check_same_structure(const tree::Flat& a, const tree::Flat& b);
/// The leaves' values, all from one instant even if other threads assign to them.
GRADFUSE_API std::vector<Tensor> values_at_once(std::span<const tree::Leaf> leaves);
GRADFUSE_API std::vector<tree::Leaf> clone_leaves(std::span<const tree::Leaf> leaves);

}  // namespace detail

/// A tree is any nesting of tuples, pairs, arrays, vectors, maps, optionals and structs with
/// `GRADFUSE_FIELDS`. Tensors and variables are its leaves; numbers, strings and enums are static.
namespace tree {

/// `Tree` with tensors for variables, as in a gradient. A struct keeps its type, and its variables
/// become untrainable holders.
template <class Tree>
using Values = detail::ValuesOf<Tree>;

/// The leaves in depth-first order, and what is needed to put them back.
template <class Tree>
Flat flatten(const Tree& value) {
  Flat flat;
  detail::TreeWriter writer(flat);
  detail::TreeNode<Tree>::write(writer, value);
  return flat;
}

/// Each leaf with its dotted path, such as `layers.0.weight`.
template <class Tree>
std::vector<std::pair<std::string, Leaf>> flatten_with_path(const Tree& value) {
  std::vector<std::string> paths = detail::describe_tree(value).leaf_paths;
  std::vector<std::pair<std::string, Leaf>> named;
  for (Leaf& leaf : flatten(value).leaves) {
    named.emplace_back(std::move(paths[named.size()]), std::move(leaf));
  }
  return named;
}

/// The inverse of `flatten`. No member initialiser of a struct runs.
template <class Tree>
Tree unflatten(const Structure& structure, std::span<const Leaf> leaves) {
  detail::TreeReader reader(structure, leaves);
  Tree value = detail::TreeNode<Tree>::read(reader);
  reader.finish();
  return value;
}

/// The tree of `fn(tensor, ...)` over the matching leaves of trees of one structure. Their modules
/// may differ in `train()` and `eval()`, which the result takes from the first.
template <class Fn, class Tree, class... Rest>
Values<Tree> map(Fn&& fn, const Tree& first, const Rest&... rest) {
  static_assert((std::is_same_v<Values<Tree>, Values<Rest>> && ...),
                "tree::map needs trees of one type");
  Flat flat = flatten(first);
  [[maybe_unused]] const auto without_modes = [](const auto& value) {
    return detail::flatten_without_modes(value, [](const detail::ModuleMode&) {});
  };
  [&](const auto&... other) {
    (detail::check_same_structure(without_modes(first), other), ...);
    for (size_t i = 0; i < flat.leaves.size(); ++i) {
      flat.leaves[i] = Tensor(fn(flat.leaves[i].value(), other.leaves[i].value()...));
    }
  }(without_modes(rest)...);
  return unflatten<Values<Tree>>(flat.structure, flat.leaves);
}

}  // namespace tree

/// A copy with new cells for its variables. Variables that shared a cell still share one.
template <class Tree>
Tree clone(const Tree& value) {
  const tree::Flat flat = tree::flatten(value);
  return tree::unflatten<Tree>(flat.structure, detail::clone_leaves(flat.leaves));
}

}  // namespace gradfuse
