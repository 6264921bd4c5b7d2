#include "trees.h"

#include <algorithm>

#include "collector.h"
#include "core/diagnostics.h"
#include "core/tree.h"

// Each node of a Python tree is written as the name of its kind, and then its contents.
namespace gradfuse::python {
namespace {

using detail::TreeReader;
using detail::TreeWriter;

/// A structure names classes, functions and settings by their addresses, and keeps them alive.
void write_identity(TreeWriter& writer, nb::handle object) {
  writer.number(reinterpret_cast<uintptr_t>(object.ptr()));
  writer.keep(share(object));
}

nb::object read_identity(TreeReader& reader) {
  reader.number<uintptr_t>();
  return *reader.kept<nb::object>();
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
    Native<optim::Schedule>{"Schedule"}, Native<Generator>{"Generator"},
    Native<optim::RMSprop>{"RMSprop"},   Native<optim::Adagrad>{"Adagrad"}};

/// The attribute in which a module has the phase that `train()` or `eval()` gave it.
constexpr const char* mode_attribute = "_own_phase";
/// The attribute of an imported model whose keys are whole paths, with no prefix of its own.
constexpr std::string_view unprefixed_attribute = "_unprefixed";

class Writer {
 public:
  /// With `values_only`, a variable has the same structure as a tensor, and modules have no modes.
  explicit Writer(TreeWriter& out, bool values_only = false)
      : out_(out), values_only_(values_only) {}
  /// For the arguments of a compiled function.
  Writer(TreeWriter& out, Identities& identities) : out_(out), identities_(&identities) {}

  void write(nb::handle object) {
    if (in_settings_) {
      if (!write_static(object) && !write_collection(object)) write_constant(object);
      return;
    }
    if (write_collection(object)) return;
    if (!in_key_ && (PyFloat_Check(object.ptr()) || PyLong_CheckExact(object.ptr()) ||
                     PyBool_Check(object.ptr()) || PyComplex_CheckExact(object.ptr())))
      out_.note_number();
    if (write_leaf(object) || write_static(object) || write_native(object) || write_object(object))
      return;
    detail::fail<DTypeError>(
        "a tree holds tensors, variables, numbers, strings, enums, functions, None, tuples, lists, "
        "dicts, dataclasses and modules, but got a {}. Convert an array with gradfuse.tensor",
        nb::inst_name(object).c_str());
  }

  /// Raises if a settings object, or with `in_functions` a function, holds a variable that is not
  /// among the leaves.
  void refuse_hidden_variables(bool in_functions) const {
    if (settings_.empty() && (!in_functions || functions_.empty())) return;
    std::vector<nb::object> statics = settings_;
    if (in_functions) statics.insert(statics.end(), functions_.begin(), functions_.end());
    import("gradfuse._hidden", "refuse_hidden")(statics, objects_, variables_);
  }

  /// The modules and the dataclasses that it has written.
  const std::vector<nb::object>& objects() const { return objects_; }

 private:
  bool write_leaf(nb::handle object) {
    if (nb::isinstance<Tensor>(object)) {
      if (identities_ && write_repeat(identities_->note_leaf(object))) return true;
      out_.text("tensor");
      out_.leaf(nb::cast<const Tensor&>(object));
    } else if (nb::isinstance<Variable>(object)) {
      if (identities_ && (write_named(object) || write_repeat(identities_->note_leaf(object))))
        return true;
      out_.text(values_only_ ? "tensor" : "variable");
      out_.leaf(nb::cast<const Variable&>(object));
      variables_.push_back(nb::cast<const Variable&>(object).id());
    } else {
      return false;
    }
    return true;
  }

  bool write_repeat(std::optional<size_t> number) {
    if (!number) return false;
    out_.text("an earlier argument");
    out_.number(*number);
    return true;
  }

  bool write_named(nb::handle object) {
    if (!identities_->is_named(object)) return false;
    write_constant(object);
    return true;
  }

  bool write_static(nb::handle object) {
    if (object.is_none()) {
      out_.text("None");
    } else if (PyBool_Check(object.ptr())) {
      out_.text(object.is(Py_True) ? "True" : "False");
    } else if (PyFloat_Check(object.ptr()) || nb::isinstance<SymbolicReal>(object)) {
      out_.text("float");
      out_.number(nb::cast<double>(object));
    } else if (PyComplex_CheckExact(object.ptr())) {
      out_.text("complex");
      out_.number(PyComplex_RealAsDouble(object.ptr()));
      out_.number(PyComplex_ImagAsDouble(object.ptr()));
    } else if (Dim size;
               (PyLong_CheckExact(object.ptr()) || nb::isinstance<SymbolicSize>(object)) &&
               nb::try_cast(object, size)) {
      out_.text("int");
      out_.number(size.specialize());
    } else if (uint64_t large = 0; PyLong_CheckExact(object.ptr()) && nb::try_cast(object, large)) {
      out_.text("large int");
      out_.number(large);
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

  bool write_collection(nb::handle object) {
    if (PyDict_CheckExact(object.ptr())) {
      out_.text("dict");
      write_entries(nb::borrow<nb::dict>(object));
      return true;
    }
    if (PyTuple_CheckExact(object.ptr()) || PyList_CheckExact(object.ptr())) {
      const auto write_items = [&](std::string_view kind, const auto& items) {
        out_.text(kind);
        out_.length(items.size());
        for (size_t i = 0; i < items.size(); ++i) write_child(i, nb::object(items[i]));
      };
      if (PyList_CheckExact(object.ptr()))
        write_items("list", nb::borrow<nb::list>(object));
      else
        write_items("tuple", nb::borrow<nb::tuple>(object));
      return true;
    }
    return false;
  }

  bool write_native(nb::handle object) {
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
    if (const auto owner = std::ranges::find(owners_, object.ptr(), &nb::handle::ptr);
        owner != owners_.end()) {
      // A module may refer to itself, as through one of its own methods.
      out_.text("owner");
      out_.number(static_cast<size_t>(owners_.end() - owner));
    } else if (PyTuple_Check(object.ptr()) && nb::hasattr(type, "_fields")) {
      out_.text("named tuple");
      write_identity(out_, type);
      write_entries(nb::cast<nb::dict>(object.attr("_asdict")()));
    } else if (nb::isinstance(object, import("gradfuse._modules.module", "Module"))) {
      auto fields = nb::cast<nb::dict>(object.attr("__dict__").attr("copy")());
      if (values_only_) fields.attr("pop")(mode_attribute, nb::none());
      write_fields(object, fields, 0);
    } else if (nb::hasattr(type, "__dataclass_fields__")) {
      write_fields(object,
                   nb::cast<nb::dict>(import("gradfuse._callables", "attributes_of")(object)),
                   nb::len(import("dataclasses", "fields")(object)));
    } else if (nb::isinstance(object, import("gradfuse._export", "ExportedProgram"))) {
      // As a static function, it would hide its weights from gradients and checkpoints.
      detail::fail<DTypeError>(
          "a tree cannot hold an ExportedProgram. Close over it, and put its weights() in the "
          "tree");
    } else if (nb::isinstance(object, import("enum", "Enum"))) {
      write_constant(object);
    } else if (PyCallable_Check(object.ptr()) != 0) {
      write_callable(object);
    } else if (takes_settings_ || (identities_ && nb::cast<bool>(import("gradfuse._guards.purity",
                                                                        "is_plain")(type)))) {
      settings_.push_back(nb::borrow(object));
      write_constant(object);
    } else {
      return false;
    }
    return true;
  }

  void write_constant(nb::handle object) {
    out_.text("constant");
    write_identity(out_, object);
  }

  void write_fields(nb::handle object, const nb::dict& fields, size_t first_setting) {
    if (identities_ && (write_named(object) || write_repeat(identities_->note(object)))) return;
    out_.text("object");
    write_identity(out_, object.type());
    objects_.push_back(nb::borrow(object));
    owners_.push_back(object);
    write_entries(fields, first_setting);
    owners_.pop_back();
  }

  /// `Parts` in _callables.py describes what this writes.
  void write_callable(nb::handle object) {
    const nb::object parts = import("gradfuse._callables", "take_apart")(object, owners_);
    if (parts.is_none()) {
      functions_.push_back(nb::borrow(object));
      out_.note_function();
      write_constant(object);
      return;
    }
    out_.text("callable");
    out_.keep(share(parts.attr("rebuild")));
    in_settings_ = true;
    write(parts.attr("settings"));
    in_settings_ = false;
    const bool outer = std::exchange(takes_settings_, true);
    write(parts.attr("inner"));
    write_entries(nb::cast<nb::dict>(parts.attr("named")));
    takes_settings_ = outer;
  }

  /// From `first_setting` on, the entries may hold any object.
  void write_entries(const nb::dict& entries, size_t first_setting = SIZE_MAX) {
    out_.length(entries.size());
    const bool took_settings = takes_settings_;
    for (size_t i = 0; const auto& [key, value] : entries) {
      takes_settings_ = took_settings || i++ >= first_setting;
      const bool outer = std::exchange(in_key_, true);
      write(key);
      in_key_ = outer;
      const std::string name = nb::str(key).c_str();
      if (name == unprefixed_attribute && first_setting == 0) {
        write(value);
      } else {
        write_child(name, value);
      }
    }
    takes_settings_ = took_settings;
  }

  void write_child(const auto& key, nb::handle child) {
    out_.enter(key);
    write(child);
    out_.leave();
  }

  TreeWriter& out_;
  bool values_only_ = false;
  Identities* identities_ = nullptr;
  bool in_key_ = false;
  /// Whether it is inside a module, where any object may be a static value.
  bool takes_settings_ = false;
  /// Whether it is inside a wrapper's settings, where nothing is a leaf.
  bool in_settings_ = false;
  /// The objects around the present place, from the outermost on.
  std::vector<nb::handle> owners_;
  std::vector<nb::object> objects_, settings_, functions_;
  std::vector<uint64_t> variables_;
};

AnyObject leaf_object(const tree::Leaf& leaf) {
  return leaf.tensor() ? nb::cast(Tensor(*leaf.tensor())) : nb::cast(Variable(*leaf.variable()));
}

struct Place {
  /// In an object, a variable stays one even if its leaf is now a tensor, as in a gradient.
  bool in_object = false;
  /// If set, an iterator over what takes the place of each leaf.
  nb::handle grafts = {};
  /// The innermost object that is being made, and the place of that object.
  nb::handle owner = {};
  const Place* outer = nullptr;
  /// Set for the arguments of a compiled function.
  Counterparts* counterparts = nullptr;

  /// Takes the copy of the next object that has an identity, and gives what stands for that object.
  nb::object counterpart(nb::object copy) const {
    if (!counterparts) return copy;
    auto& [objects, count] = *counterparts;
    if (count == objects.size()) objects.emplace_back();
    nb::object& object = objects[count++];
    if (!object.is_valid()) object = std::move(copy);
    return object;
  }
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

nb::object read_items(TreeReader& reader, Place place, auto make, auto set) {
  // Reading may run Python code, which must not find a sequence that is half made.
  detail::SmallVector<nb::object, 8> items;
  for (size_t left = reader.length(); left > 0; --left) items.push_back(read(reader, place));
  nb::object sequence = nb::steal(make(std::ssize(items)));
  if (!sequence.is_valid()) nb::raise_python_error();
  for (Py_ssize_t i = 0; nb::object & item : items) set(sequence.ptr(), i++, item.release().ptr());
  return sequence;
}

/// No `__init__` runs.
nb::object read_object(TreeReader& reader, Place place) {
  const nb::object base = import("builtins", "object");
  const nb::object made = base.attr("__new__")(read_identity(reader));
  nb::object result = place.counterpart(made);
  const Place inside{true, place.grafts, made, &place, place.counterparts};
  for (const auto& [name, value] : read_entries(reader, inside))
    base.attr("__setattr__")(made, name, value);
  return result;
}

nb::object read_owner(TreeReader& reader, Place place) {
  for (auto up = reader.number<size_t>(); up > 1; --up) place = *place.outer;
  return nb::borrow(place.owner);
}

nb::object read_callable(TreeReader& reader, Place place) {
  const nb::object rebuild = *reader.kept<nb::object>();
  place.in_object = true;
  read(reader, place);  // The settings are only for comparing.
  const nb::object inner = read(reader, place);
  return rebuild(inner, read_entries(reader, place));
}

nb::object read(TreeReader& reader, Place place) {
  const std::string name = reader.text();
  const std::string_view kind = name;
  if (place.grafts && (kind == "tensor" || kind == "variable"))
    return place.grafts.attr("__next__")();
  if (kind == "variable" && place.in_object) return place.counterpart(nb::cast(reader.variable()));
  if (kind == "tensor" || kind == "variable") return place.counterpart(leaf_object(reader.leaf()));
  if (kind == "tuple") return read_items(reader, place, PyTuple_New, PyTuple_SetItem);
  if (kind == "list") return read_items(reader, place, PyList_New, PyList_SetItem);
  if (kind == "dict") return read_entries(reader, place);
  if (kind == "None") return nb::none();
  if (kind == "True" || kind == "False") return nb::bool_(kind == "True");
  if (kind == "float") return nb::float_(reader.number<double>());
  if (kind == "complex") {
    const auto real = reader.number<double>();
    return nb::steal(PyComplex_FromDoubles(real, reader.number<double>()));
  }
  if (kind == "int") return nb::int_(reader.number<int64_t>());
  if (kind == "large int") return nb::int_(reader.number<uint64_t>());
  if (kind == "str") return nb::cast(reader.text());
  if (kind == "constant") return read_identity(reader);
  if (kind == "an earlier argument") return place.counterparts->objects[reader.number<size_t>()];
  if (kind == "owner") return read_owner(reader, place);
  if (kind == "callable") return read_callable(reader, place);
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

nb::list modules_in(nb::handle object) {
  tree::Flat flat;
  TreeWriter out(flat);
  Writer writer(out);
  writer.write(object);
  nb::list modules;
  for (const nb::object& found : writer.objects()) {
    if (nb::isinstance(found, import("gradfuse._modules.module", "Module"))) modules.append(found);
  }
  return modules;
}

void forget_objects(tree::Structure& structure) { std::exchange(structure, {}); }

void bind_structure(nb::module_& module) {
  nb::class_<tree::Structure>(module, "_Structure", "All of a tree but its leaves.",
                              collected<tree::Structure, visit_objects, forget_objects>())
      .def(
          "__eq__", [](const tree::Structure& a, const tree::Structure& b) { return a == b; },
          nb::is_operator())
      .def("__hash__", [](const tree::Structure& self) {
        const auto& bytes = detail::Access::state(self);
        return std::hash<std::string_view>()({bytes.data(), bytes.size()}) >> 1;
      });
}

}  // namespace

std::vector<nb::object> objects_named_by(const tree::Structure& structure) {
  std::vector<nb::object> objects;
  for (const auto& keeper : detail::Access::keepers(structure))
    objects.push_back(*static_cast<const nb::object*>(keeper.get()));
  return objects;
}

int visit_objects(const tree::Structure& structure, visitproc visit, void* arg) {
  for (const auto& keeper : detail::Access::keepers(structure)) {
    if (keeper.use_count() == 1) Py_VISIT(static_cast<const nb::object*>(keeper.get())->ptr());
  }
  return 0;
}

Tree whole_tree(nb::handle object) {
  tree::Flat flat;
  TreeWriter out(flat);
  Writer writer(out);
  writer.write(object);
  writer.refuse_hidden_variables(/*in_functions=*/true);
  return {nb::borrow(object)};
}

void write_tree(TreeWriter& writer, nb::handle object) { Writer(writer).write(object); }

void write_argument(TreeWriter& writer, nb::handle object, Identities& identities) {
  Writer(writer, identities).write(object);
}

nb::object read_argument(TreeReader& reader, Counterparts& counterparts) {
  return read(reader, {.counterparts = &counterparts});
}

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
  bind_structure(module);
  module.def("_modules", &modules_in, "tree"_a.none());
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
      "clone", [](nb::handle object) { return AnyObject(clone(whole_tree(object)).object); },
      "tree"_a.none(),
      "A copy with new cells for its variables. Variables that shared a cell still share one.");
}

}  // namespace gradfuse::python

namespace gradfuse::detail {

void TreeNode<python::Tree>::write(TreeWriter& writer, const python::Tree& tree) {
  const nanobind::gil_scoped_acquire locked;
  python::Writer python_writer(writer);
  python_writer.write(tree.object);
  python_writer.refuse_hidden_variables(/*in_functions=*/false);
}

python::Tree TreeNode<python::Tree>::read(TreeReader& reader) {
  const nanobind::gil_scoped_acquire locked;
  return {python::read(reader, {})};
}

}  // namespace gradfuse::detail
