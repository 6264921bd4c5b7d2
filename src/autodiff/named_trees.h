#pragma once

#include <gradfuse/detail/named_tree.h>

#include "core/tensor_state.h"

namespace gradfuse::detail {

/// The value of each leaf.
Tensors values_of(const tree::Flat& flat);

/// The same tree with other leaves.
tree::Flat with_leaves(const tree::Flat& flat, std::span<const Tensor> leaves);

/// As `with_leaves`, for the arguments of a user's function. Where the tree had a variable, the
/// function still gets one: a read-only substitute that holds the new value.
tree::Flat as_arguments(const tree::Flat& flat, std::span<const Tensor> values);

/// The name of a leaf for an error message, such as "carry state.0".
std::string name_in(std::string_view role, const NamedTree& tree, size_t leaf);

/// The leaves of `given`, with their sizes written as in `types`. Raises, and names the path,
/// unless the tree has the structure of `model` and those types. The message calls `given` by
/// `role`, and `model` by `other`.
Tensors matching_leaves(const NamedTree& given, std::string_view role, const NamedTree& model,
                        std::span<const TensorType> types, std::string_view other);
Tensors matching_leaves(const NamedTree& given, std::string_view role, const NamedTree& model,
                        std::string_view other);

}  // namespace gradfuse::detail
