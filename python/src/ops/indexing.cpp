#include "ops/binder.h"

namespace gradfuse::python {
namespace {

std::optional<Dim> to_bound(nb::handle given) {
  if (given.is_none()) return std::nullopt;
  if (std::optional<Dim> size = to_dim(given)) return size;
  detail::fail<DTypeError>("index: a slice needs 64-bit integers or None, but got {}",
                           nb::inst_name(given).c_str());
}

Index to_index(nb::handle entry) {
  if (entry.is_none()) return none;
  if (entry.is(Py_Ellipsis)) return ellipsis;
  if (PySlice_Check(entry.ptr())) {
    return Slice(to_bound(entry.attr("start")), to_bound(entry.attr("stop")),
                 to_bound(entry.attr("step")).value_or(1).specialize());
  }
  if (const std::optional<Dim> position = to_dim(entry)) return *position;
  if (const std::optional<AnyOperand> operand = to_operand(entry))
    return Operand(*operand).tensor();
  if (PyRange_Check(entry.ptr())) return to_index(nb::list(entry));
  const bool list = PyList_Check(entry.ptr()) || PyTuple_Check(entry.ptr());
  if (!list && !nb::hasattr(entry, "__dlpack__")) {
    detail::fail<DTypeError>(
        "index: needs integers, slices, None, ..., lists or tensors, but got {}",
        nb::inst_name(entry).c_str());
  }
  const auto given = nb::cast<Tensor>(nb::module_::import_("gradfuse._core").attr("tensor")(entry));
  return list && given.numel() == 0 ? given.to(int64) : given;
}

std::vector<Index> to_indices(nb::handle key) {
  if (!PyTuple_Check(key.ptr())) return {to_index(key)};
  std::vector<Index> indices;
  for (const nb::handle entry : key) indices.push_back(to_index(entry));
  return indices;
}

}  // namespace

void bind_indexing(const Binder& def) {
  const auto key = [](const char* name) { return nb::arg(name).none(); };
  def.classes.def(
      "__getitem__",
      [](const AnyOperand& x, const AnyObject& entries) {
        const std::vector<Index> indices = to_indices(entries);
        return released([&] { return Operand(x).tensor().index(indices, nowhere); });
      },
      key("key"));
  def.classes.def(
      "__setitem__",
      [](const AnyOperand&, const AnyObject&, const AnyObject&) {
        throw nb::type_error("tensors are immutable: index_put returns a changed copy");
      },
      key("key"), key("value"));

  const auto put = [](const AnyOperand& x, const AnyObject& entries, const AnyOperand& values,
                      bool accumulate) {
    // As in PyTorch, a list here has one entry for each axis.
    const std::vector<Index> indices =
        to_indices(PyList_Check(entries.ptr()) ? nb::tuple(entries) : nb::object(entries));
    return released([&] { return index_put(x, indices, values, {accumulate}); });
  };
  const char* doc = doc_of("index_put");
  def.module.def("index_put", put, "input"_a, key("indices"), "values"_a, "accumulate"_a = false,
                 doc);
  def.classes.def("index_put", put, key("indices"), "values"_a, "accumulate"_a = false, doc);
}

}  // namespace gradfuse::python
