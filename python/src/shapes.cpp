#include <nanobind/stl/variant.h>

#include "binder.h"

namespace gradfuse::python {
namespace {

/// The method also takes its sizes or axes one by one, as in `x.reshape(2, 3)`.
template <class List>
void bind_with_list(const Binder& def, const char* name, Tensor (*operation)(In, const List&),
                    const char* doc, const char* parameter) {
  def(name, operation, doc, nb::arg(parameter));
  def.classes.def(name, [=](const AnyOperand& x, const nb::args& items) {
    List list;
    if (!nb::try_cast(items, list)) throw nb::next_overload();
    return bound(operation)(x, list);
  });
}

void bind_views(const Binder& def) {
  bind_with_list(def, "reshape", reshape, "The same elements in another shape. One size may be -1.",
                 "shape");
  bind_with_list(def, "permute", permute, "The axes in another order.", "dims");
  bind_with_list(def, "expand", expand, "Repeats axes of size 1. A size of -1 keeps that axis.",
                 "size");
  def("flatten", flatten, "Merges a range of axes.", "start_dim"_a = 0, "end_dim"_a = -1);
  def(
      "squeeze",
      [](In x, const std::optional<Axes>& dim) { return dim ? squeeze(x, *dim) : squeeze(x); },
      "Removes axes of size 1.", "dim"_a = nb::none());
  def("unsqueeze", unsqueeze, "Inserts an axis of size 1.", "dim"_a);
  def("transpose", transpose, "Swaps two axes.", "dim0"_a, "dim1"_a);
  def("narrow", narrow, "A range of slices along an axis.", "dim"_a, "start"_a, "length"_a);
  def("select", select, "One slice along an axis, without that axis.", "dim"_a, "index"_a);
  def("unbind", unbind, "Each slice along an axis, without that axis.", "dim"_a = 0);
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
      "Parts along an axis, of one size or of the given ones.", "split_size_or_sections"_a,
      "dim"_a = 0);
  bind_with_list(def, "flip", flip, "The elements in reverse order along some axes.", "dims");
  def("diagonal", diagonal, "A diagonal of two axes, as a new last axis.", "offset"_a = 0,
      "dim1"_a = 0, "dim2"_a = 1);
}

template <auto Join>
Tensor join(const std::vector<AnyOperand>& tensors, int64_t dim) {
  return Join(to_tensors(tensors), dim, nowhere);
}

}  // namespace

void bind_shapes(const Binder& def) {
  bind_views(def);
  def.classes.def_property("T", bound(+[](In x) {
                             Axes reversed;
                             for (int64_t axis = x.tensor().dim(); axis-- > 0;)
                               reversed.push_back(axis);
                             return permute(x, reversed);
                           }),
                           "The tensor with its axes reversed.");
  def.function("concat", join<concat>, "The tensors, one after another along an axis.", "tensors"_a,
               "dim"_a = 0);
  def.function("stack", join<stack>, "Tensors of one shape, along a new axis.", "tensors"_a,
               "dim"_a = 0);
  def.function(
      "pad",
      [](In x, const Shape& widths, const std::string& mode, OptionalReal value) {
        return pad(x, widths,
                   {named<PadMode>("pad", "the mode", mode,
                                   {"constant", "reflect", "replicate", "circular"}),
                    stored(value).value_or(0)});
      },
      "Pads the last axes, from the last one back. A negative width crops.", "input"_a, "pad"_a,
      "mode"_a = "constant", "value"_a = nb::none());
  def("roll", roll, "Shifts along some axes, and wraps around.", "shifts"_a, "dims"_a = nb::none());
  def("repeat_interleave", repeat_interleave, "Repeats each slice along an axis, or each element.",
      "repeats"_a, "dim"_a = nb::none());
  def("tril", tril, "Matrices with zeros above a diagonal.", "diagonal"_a = 0);
  def("triu", triu, "Matrices with zeros below a diagonal.", "diagonal"_a = 0);
  def("diag", diag, "A matrix with a vector on a diagonal, or that diagonal of a matrix.",
      "diagonal"_a = 0);
}

}  // namespace gradfuse::python
