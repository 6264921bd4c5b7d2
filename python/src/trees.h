#pragma once

#include "bindings.h"
#include "identities.h"

namespace gradfuse::python {

/// A Python object as a tree that the library's templates take. Moving one needs no GIL.
struct Tree {
  nb::object object;
};

/// These need the GIL.
void write_tree(detail::TreeWriter& writer, nb::handle object);
/// For the arguments of a compiled function, among which an instance of any class of the user's is
/// a static value.
void write_argument(detail::TreeWriter& writer, nb::handle object, Identities& identities);
nb::object read_argument(detail::TreeReader& reader, Counterparts& counterparts);
AnyObject read_tree(const tree::Flat& flat);
/// Raises unless it is a tensor or a variable.
tree::Leaf to_leaf(nb::handle object);
/// In its description, a variable is like a tensor.
detail::NamedTree name_tree(nb::handle object);
/// For what must reach every weight, such as saving. It raises if a function in the tree hides one.
Tree whole_tree(nb::handle object);

/// A Python function of trees, which the library calls without the GIL.
inline auto on_trees(const nb::callable& function) {
  return [&function](const auto&... flats) {
    const nb::gil_scoped_acquire locked;
    return name_tree(function(read_tree(flats)...));
  };
}

/// The classes, functions and settings objects that the structure of a Python tree keeps alive.
std::vector<nb::object> objects_named_by(const tree::Structure& structure);
/// Shows them to the collector, for a `tp_traverse`. Copies of a structure share one reference to
/// each, so it shows only those that no copy has. No thread may copy the structure meanwhile.
int visit_objects(const tree::Structure& structure, visitproc visit, void* arg);

}  // namespace gradfuse::python

/// These take the GIL themselves.
template <>
struct gradfuse::detail::TreeNode<gradfuse::python::Tree> {
  using Values = python::Tree;
  static void write(TreeWriter& writer, const python::Tree& tree);
  static python::Tree read(TreeReader& reader);
};
