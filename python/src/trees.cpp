#include "trees.h"

#include <bit>

#include "core/diagnostics.h"
#include "core/tree.h"

// Each node of a Python tree is written as the name of its kind, and then its contents.
namespace gradfuse::python {
namespace {

using detail::TreeReader;
using detail::TreeWriter;

/// A structure names classes, enums and functions by their addresses, so they are never freed.
void write_identity(TreeWriter& writer, nb::handle object) {
  static nb::handle kept = nb::dict().release();
  const auto address = reinterpret_cast<uintptr_t>(object.ptr());
  kept[nb::int_(address)] = object;
  writer.number(address);
}

nb::object read_identity(TreeReader& reader) {
  return nb::borrow(std::bit_cast<PyObject*>(reader.number<uintptr_t>()));
}

nb::object import(const char* module, const char* name) {
  return nb::module_::import_(module).attr(name);
}

/// A C++ class that is a tree.
template <class T>
struct Native {
  const char* name;

  /// Whether it is of this kind.
  bool read(std::string_view kind, TreeReader& reader, nb::object& found) const {
    if (kind == name) found = nb::cast(detail::TreeNode<T>::read(reader));
    return kind == name;
  }
};

constexpr std::tuple natives = {
    Native<optim::SGD>{"SGD"},           Native<optim::Adam>{"Adam"},
    Native<optim::AdamW>{"AdamW"},       Native<optim::LBFGS>{"LBFGS"},
    Native<optim::Schedule>{"Schedule"}, Native<Generator>{"Generator"}};

class Writer {
 public:
  /// With `values_only`, a variable has the same structure as a tensor.
  explicit Writer(TreeWriter& out, bool values_only = false)
      : out_(out), values_only_(values_only) {}

  void write(nb::handle object) {
    if (!in_key_ && (PyFloat_Check(object.ptr()) || PyLong_CheckExact(object.ptr()) ||
                     PyBool_Check(object.ptr())))
      out_.note_number();
    if (write_leaf(object) || write_static(object) || write_container(object) ||
        write_object(object))
      return;
    detail::fail<DTypeError>(
        "a tree holds tensors, variables, numbers, strings, enums, functions, None, tuples, lists, "
        "dicts, dataclasses and modules, but got a {}. Convert an array with gradfuse.tensor",
        nb::inst_name(object).c_str());
  }

 private:
  bool write_leaf(nb::handle object) {
    if (nb::isinstance<Tensor>(object)) {
      out_.text("tensor");
      out_.leaf(nb::cast<const Tensor&>(object));
    } else if (nb::isinstance<Variable>(object)) {
      out_.text(values_only_ ? "tensor" : "variable");
      out_.leaf(nb::cast<const Variable&>(object));
    } else {
      return false;
    }
    return true;
  }

  bool write_static(nb::handle object) {
    if (object.is_none()) {
      out_.text("None");
    } else if (PyBool_Check(object.ptr())) {
      out_.text(object.is(Py_True) ? "True" : "False");
    } else if (PyFloat_Check(object.ptr())) {
      out_.text("float");
      out_.number(nb::cast<double>(object));
    } else if (Dim size;
               (PyLong_CheckExact(object.ptr()) || nb::isinstance<SymbolicSize>(object)) &&
               nb::try_cast(object, size)) {
      out_.text("int");
      out_.number(size.specialize());
    } else if (PyUnicode_CheckExact(object.ptr())) {
      out_.text("str");
      std::string text;
      if (!nb::try_cast(object, text))
        detail::fail<FormatError>("a tree's strings must be valid Unicode, but got {}",
                                  nb::repr(object).c_str());
      out_.text(text);
    } else {
      return false;
    }
    return true;
  }

  bool write_container(nb::handle object) {
    if (PyDict_CheckExact(object.ptr())) {
      out_.text("dict");
      write_entries(nb::borrow<nb::dict>(object));
      return true;
    }
    if (PyTuple_CheckExact(object.ptr()) || PyList_CheckExact(object.ptr())) {
      out_.text(PyList_CheckExact(object.ptr()) ? "list" : "tuple");
      out_.length(nb::len(object));
      for (size_t i = 0; const nb::handle child : object) write_child(i++, child);
      return true;
    }
    return std::apply([&](const auto&... kind) { return (write_native(object, kind) || ...); },
                      natives);
  }

  template <class T>
  bool write_native(nb::handle object, const Native<T>& kind) {
    if (!nb::isinstance<T>(object)) return false;
    out_.text(kind.name);
    detail::TreeNode<T>::write(out_, nb::cast<const T&>(object));
    return true;
  }

  bool write_object(nb::handle object) {
    const nb::handle type = object.type();
    const bool named_tuple = PyTuple_Check(object.ptr()) && nb::hasattr(type, "_fields");
    nb::dict fields;
    if (named_tuple) {
      fields = nb::cast<nb::dict>(object.attr("_asdict")());
    } else if (nb::isinstance(object, import("gradfuse.nn", "Module"))) {
      fields = nb::cast<nb::dict>(object.attr("__dict__"));
    } else if (nb::hasattr(type, "__dataclass_fields__")) {
      for (const nb::handle field : import("dataclasses", "fields")(object)) {
        fields[field.attr("name")] = nb::getattr(object, field.attr("name"));
      }
    } else if (nb::isinstance(object, import("gradfuse._export", "ExportedProgram"))) {
      // As a static function, it would hide its weights from gradients and checkpoints.
      detail::fail<DTypeError>(
          "a tree cannot hold an ExportedProgram. Close over it, and put its weights() in the "
          "tree");
    } else if (PyCallable_Check(object.ptr()) != 0 ||
               nb::isinstance(object, import("enum", "Enum"))) {
      out_.text("constant");
      write_identity(out_, object);
      return true;
    } else {
      return false;
    }
    out_.text(named_tuple ? "named tuple" : "object");
    write_identity(out_, type);
    write_entries(fields);
    return true;
  }

  void write_entries(const nb::dict& entries) {
    out_.length(entries.size());
    for (const auto& [key, value] : entries) {
      const bool outer = std::exchange(in_key_, true);
      write(key);
      in_key_ = outer;
      write_child(std::string(nb::str(key).c_str()), value);
    }
  }

  void write_child(const auto& key, nb::handle child) {
    out_.enter(key);
    write(child);
    out_.leave();
  }

  TreeWriter& out_;
  bool values_only_;
  bool in_key_ = false;
};

AnyObject leaf_object(const tree::Leaf& leaf) {
  return leaf.tensor() ? nb::cast(Tensor(*leaf.tensor())) : nb::cast(Variable(*leaf.variable()));
}

struct Place {
  /// In an object, a variable stays one even if its leaf is now a tensor, as in a gradient.
  bool in_object = false;
  /// If set, an iterator over what takes the place of each leaf.
  nb::handle grafts = {};
};

nb::object read(TreeReader& reader, Place place);

nb::dict read_entries(TreeReader& reader, Place place) {
  nb::dict entries;
  for (size_t left = reader.length(); left > 0; --left) {
    const nb::object key = read(reader, place);
    entries[key] = read(reader, place);
  }
  return entries;
}

/// No `__init__` runs.
nb::object read_object(TreeReader& reader, Place place) {
  const nb::object base = import("builtins", "object");
  nb::object made = base.attr("__new__")(read_identity(reader));
  for (const auto& [name, value] : read_entries(reader, {true, place.grafts}))
    base.attr("__setattr__")(made, name, value);
  return made;
}

nb::object read(TreeReader& reader, Place place) {
  const std::string kind = reader.text();
  if (place.grafts && (kind == "tensor" || kind == "variable"))
    return place.grafts.attr("__next__")();
  if (kind == "variable" && place.in_object) return nb::cast(reader.variable());
  if (kind == "tensor" || kind == "variable") return leaf_object(reader.leaf());
  if (kind == "tuple" || kind == "list") {
    nb::list items;
    for (size_t left = reader.length(); left > 0; --left) items.append(read(reader, place));
    return kind == "list" ? nb::object(items) : nb::tuple(items);
  }
  if (kind == "dict") return read_entries(reader, place);
  if (kind == "None") return nb::none();
  if (kind == "True" || kind == "False") return nb::bool_(kind == "True");
  if (kind == "float") return nb::float_(reader.number<double>());
  if (kind == "int") return nb::int_(reader.number<int64_t>());
  if (kind == "str") return nb::cast(reader.text());
  if (kind == "constant") return read_identity(reader);
  nb::object native;
  if (std::apply([&](const auto&... each) { return (each.read(kind, reader, native) || ...); },
                 natives))
    return native;
  if (kind == "object") return read_object(reader, place);
  const nb::object type = read_identity(reader);
  return type.attr("_make")(read_entries(reader, place).values());
}

AnyObject graft(const AnyObject& model, const nb::list& subtrees) {
  const tree::Flat flat = tree::flatten(Tree{model});
  TreeReader reader(flat.structure, flat.leaves);
  const nb::object next = nb::iter(subtrees);
  return read(reader, {.grafts = next});
}

AnyObject map_leaves(const nb::callable& function, nb::handle first, const nb::args& rest) {
  const auto values_of = [](nb::handle object) {
    return detail::flatten_written([&](TreeWriter& out) { Writer(out, true).write(object); });
  };
  std::vector<tree::Flat> trees = {values_of(first)};
  for (const nb::handle other : rest) {
    trees.push_back(values_of(other));
    detail::check_same_structure(trees.front(), trees.back());
  }
  tree::Flat result = tree::flatten(Tree{nb::borrow(first)});
  for (size_t i = 0; i < result.leaves.size(); ++i) {
    nb::list arguments;
    for (const tree::Flat& flat : trees) arguments.append(flat.leaves[i].value());
    const nb::object mapped = function(*arguments);
    AnyOperand value;
    if (!nb::try_cast(mapped, value)) {
      detail::fail<DTypeError>("tree.map needs a function that returns a tensor, but got a {}",
                               nb::inst_name(mapped).c_str());
    }
    result.leaves[i] = Operand(value).tensor();
  }
  return read_tree(result);
}

}  // namespace

void write_tree(TreeWriter& writer, nb::handle object) { Writer(writer).write(object); }

tree::Leaf to_leaf(nb::handle object) {
  if (nb::isinstance<Variable>(object)) return nb::cast<Variable>(object);
  if (!nb::isinstance<Tensor>(object))
    detail::fail<DTypeError>("needs a tensor or a variable, but got a {}",
                             nb::inst_name(object).c_str());
  return nb::cast<Tensor>(object);
}

AnyObject read_tree(const tree::Flat& flat) {
  return tree::unflatten<Tree>(flat.structure, flat.leaves).object;
}

detail::NamedTree name_tree(nb::handle object) {
  return {tree::flatten(Tree{nb::borrow(object)}),
          detail::describe_written([&](TreeWriter& out) { Writer(out, true).write(object); })};
}

void bind_trees(nb::module_& module) {
  nb::class_<tree::Structure>(module, "_Structure", "All of a tree but its leaves.")
      .def(
          "__eq__", [](const tree::Structure& a, const tree::Structure& b) { return a == b; },
          nb::is_operator());
  module.def(
      "_flatten",
      [](nb::handle object) {
        tree::Flat flat = tree::flatten(Tree{nb::borrow(object)});
        std::vector<AnyObject> leaves;
        for (const tree::Leaf& leaf : flat.leaves) leaves.push_back(leaf_object(leaf));
        return std::pair(std::move(leaves), std::move(flat.structure));
      },
      "tree"_a.none());
  module.def(
      "_paths",
      [](nb::handle object) { return detail::describe_tree(Tree{nb::borrow(object)}).leaf_paths; },
      "tree"_a.none());
  module.def("_unflatten", [](const tree::Structure& structure, nb::handle leaves) {
    return read_tree({tree::flatten(Tree{nb::borrow(leaves)}).leaves, structure});
  });
  module.def("_graft", &graft, "tree"_a.none(), "subtrees"_a);
  module.def("_map", &map_leaves);
  module.def(
      "clone", [](nb::handle object) { return AnyObject(clone(Tree{nb::borrow(object)}).object); },
      "tree"_a.none(),
      "A copy with new cells for its variables. Variables that shared a cell still share one.");
}

}  // namespace gradfuse::python

namespace gradfuse::detail {

void TreeNode<python::Tree>::write(TreeWriter& writer, const python::Tree& tree) {
  const nanobind::gil_scoped_acquire locked;
  python::write_tree(writer, tree.object);
}

python::Tree TreeNode<python::Tree>::read(TreeReader& reader) {
  const nanobind::gil_scoped_acquire locked;
  return {python::read(reader, {})};
}

}  // namespace gradfuse::detail
