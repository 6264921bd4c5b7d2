#pragma once

#include "bindings.h"

namespace gradfuse::python {

/// A Python object as a tree that the library's templates take. Moving one needs no GIL.
struct Tree {
  nb::object object;
};

/// These need the GIL.
void write_tree(detail::TreeWriter& writer, nb::handle object);
AnyObject read_tree(const tree::Flat& flat);
/// Raises unless it is a tensor or a variable.
tree::Leaf to_leaf(nb::handle object);
/// In its description, a variable is like a tensor.
detail::NamedTree name_tree(nb::handle object);

}  // namespace gradfuse::python

/// These take the GIL themselves.
template <>
struct gradfuse::detail::TreeNode<gradfuse::python::Tree> {
  using Values = python::Tree;
  static void write(TreeWriter& writer, const python::Tree& tree);
  static python::Tree read(TreeReader& reader);
};
