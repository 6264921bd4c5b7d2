#include <gradfuse/ops/rearranging.h>
#include <nanobind/stl/variant.h>

#include "ops/binder.h"

namespace gradfuse::python {
namespace {

/// The method also takes its sizes or axes one by one, as in `x.reshape(2, 3)`.
template <class List>
void bind_with_list(const Binder& def, const char* name, Tensor (*operation)(In, const List&),
                    const char* parameter) {
  def(name, operation, nb::arg(parameter));
  def.classes.def(name, [=](const AnyOperand& x, const nb::args& items) {
    List list;
    if (!nb::try_cast(items, list)) throw nb::next_overload();
    return bound(operation)(x, list);
  });
}

void bind_views(const Binder& def) {
  bind_with_list(def, "reshape", reshape, "shape");
  bind_with_list(def, "permute", permute, "dims");
  bind_with_list(def, "expand", expand, "size");
  def(
      "split",
      [](In x, const std::variant<Dim, Shape>& sizes, int64_t dim) {
        if (const Dim* size = std::get_if<Dim>(&sizes)) return split(x, *size, dim);
        // A list of one size is still a list.
        Shape lengths = std::get<Shape>(sizes);
        lengths.push_back(0);
        std::vector<Tensor> parts = split(x, lengths, dim);
        parts.pop_back();
        return parts;
      },
      "split_size_or_sections"_a, "dim"_a = 0);
  bind_with_list(def, "flip", flip, "dims");
  bind_with_list(def, "tile", tile, "dims");
  def.classes.def("unfold", bound(unfold), "dimension"_a, "size"_a, "step"_a, doc_of("unfold"));
}

/// These take their tensors one by one, or as a list.
void bind_variadic(const Binder& def) {
  const auto bind = [&](const char* name, auto operation) {
    const auto run = [=](const nb::args& given) {
      const std::vector<AnyOperand> operands = operands_in(given);
      return released([&] { return operation(to_tensors(operands), nowhere); });
    };
    def.module.def(name, run, "tensors"_a, doc_of(name));
  };
  bind("block_diag", block_diag);
  bind("broadcast_tensors", broadcast_tensors);
  const auto grid = [](const nb::args& given, const std::string& indexing) {
    const std::vector<AnyOperand> operands = operands_in(given);
    return released([&] {
      return meshgrid(to_tensors(operands), {named<Indexing>("meshgrid", "indexing", indexing)},
                      nowhere);
    });
  };
  def.module.def("meshgrid", grid, "tensors"_a, "indexing"_a = "ij", doc_of("meshgrid"));
}

}  // namespace

void bind_shapes(const Binder& def) {
  bind_views(def);
  bind_variadic(def);
  for (const auto& [alias, name] : {std::pair("view", "reshape"), {"repeat", "tile"}}) {
    def.classes.tensor.attr(alias) = def.classes.tensor.attr(name);
    def.classes.variable.attr(alias) = def.classes.variable.attr(name);
  }
  def.classes.def_property("T", bound(+[](In x) {
                             Axes reversed;
                             for (int64_t axis = x.tensor().dim(); axis-- > 0;)
                               reversed.push_back(axis);
                             return permute(x, reversed);
                           }),
                           "The tensor with its axes reversed.");
  def.function(
      "pad",
      [](In x, const Shape& widths, const std::string& mode, OptionalReal value) {
        return pad(x, widths, {named<PadMode>("pad", "mode", mode), stored(value).value_or(0)});
      },
      "input"_a, "pad"_a, "mode"_a = "constant", "value"_a = nb::none());
}

}  // namespace gradfuse::python
