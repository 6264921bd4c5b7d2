#include "autodiff/named_trees.h"

#include <algorithm>

#include "core/cell.h"
#include "core/diagnostics.h"
#include "core/tree.h"
#include "runtime/dispatch/values.h"

namespace gradfuse::detail {
namespace {

std::string place(const std::string& path) { return path.empty() ? "at its top" : "at " + path; }

void require_structure(const TreeDescription& given, std::string_view role,
                       const TreeDescription& model, std::string_view other) {
  const auto [mine, theirs] = std::ranges::mismatch(given.statics, model.statics);
  if (mine != given.statics.end() && theirs != model.statics.end()) {
    fail<ShapeError>("the {} must be like {}, which is {} {}, but got {} {}", role, other,
                     theirs->second, place(theirs->first), mine->second, place(mine->first));
  }
  if (given.statics != model.statics || given.leaf_paths != model.leaf_paths) {
    fail<ShapeError>(
        "the {} must have the structure of {}, with {} leaves, but got another, with {}", role,
        other, model.leaf_paths.size(), given.leaf_paths.size());
  }
}

}  // namespace

Tensors values_of(const tree::Flat& flat) {
  Tensors values;
  for (const tree::Leaf& leaf : flat.leaves) values.push_back(leaf.value());
  return values;
}

tree::Flat with_leaves(const tree::Flat& flat, std::span<const Tensor> leaves) {
  return {{leaves.begin(), leaves.end()}, flat.structure};
}

tree::Flat as_arguments(const tree::Flat& flat, std::span<const Tensor> values) {
  tree::Flat arguments = with_leaves(flat, values);
  for (size_t i = 0; i < values.size(); ++i) {
    if (const Variable* variable = flat.leaves[i].variable())
      arguments.leaves[i] = make_substitute(variable->trainable(), values[i]);
  }
  return arguments;
}

std::string name_in(std::string_view role, const NamedTree& tree, size_t leaf) {
  const std::string& path = tree.description.leaf_paths[leaf];
  return path.empty() ? fmt::format("the {}", role) : fmt::format("{} {}", role, path);
}

Tensors matching_leaves(const NamedTree& given, std::string_view role, const NamedTree& model,
                        std::span<const TensorType> types, std::string_view other) {
  require_structure(given.description, role, model.description, other);
  Tensors values = values_of(given.flat);
  for (size_t i = 0; i < values.size(); ++i) {
    if (values[i].dtype() == types[i].dtype && values[i].shape() == types[i].shape) {
      values[i] = with_shape(values[i], types[i].shape);
      continue;
    }
    const std::string problem =
        fmt::format("{} must be {}, as in {}, but got {}", name_in(role, given, i),
                    in_message(types[i]), other, in_message(type_of(values[i])));
    if (values[i].dtype() != types[i].dtype) fail<DTypeError>("{}", problem);
    fail<ShapeError>("{}", problem);
  }
  return values;
}

Tensors matching_leaves(const NamedTree& given, std::string_view role, const NamedTree& model,
                        std::string_view other) {
  std::vector<TensorType> types;
  for (const tree::Leaf& leaf : model.flat.leaves) types.push_back(type_of_leaf(leaf));
  return matching_leaves(given, role, model, types, other);
}

}  // namespace gradfuse::detail
