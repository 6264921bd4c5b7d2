#pragma once

#include <gradfuse/detail/named_tree.h>

#include "core/tensor_state.h"

namespace gradfuse::detail {

/// The value of each leaf.
Tensors values_of(const tree::Flat& flat);

/// The same tree with other leaves.
tree::Flat with_leaves(const tree::Flat& flat, std::span<const Tensor> leaves);

/// The same, for a user's function. A variable stays one, which has its value and cannot be
/// assigned.
tree::Flat as_arguments(const tree::Flat& flat, std::span<const Tensor> values);

/// A leaf as a message calls it, such as "carry state.0".
std::string name_in(std::string_view role, const NamedTree& tree, size_t leaf);

/// The leaves of `given`, under `types`. Raises, and names the path, unless it has the structure of
/// `model` and those types. A message calls the two `role` and `other`.
Tensors matching_leaves(const NamedTree& given, std::string_view role, const NamedTree& model,
                        std::span<const TensorType> types, std::string_view other);
Tensors matching_leaves(const NamedTree& given, std::string_view role, const NamedTree& model,
                        std::string_view other);

}  // namespace gradfuse::detail
