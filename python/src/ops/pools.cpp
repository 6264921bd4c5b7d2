#include <gradfuse/ops.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/variant.h>

#include "ops/binder.h"
#include "ops/results.h"

namespace gradfuse::python {

namespace {

using Pooled = nb::typed<nb::object, nb::any>;

void bind_max_pool(const Binder& def, const char* name, decltype(&max_pool1d) plain,
                   decltype(&max_pool1d_with_indices) with_indices) {
  const auto run = [=](const AnyOperand& x, const Shape& kernel, const std::optional<Shape>& stride,
                       const Shape& padding, const Shape& dilation, bool ceil_mode,
                       bool wants_indices) -> Pooled {
    const MaxPoolOptions options{stride.value_or(Shape()), padding, dilation, ceil_mode};
    if (wants_indices) return nb::cast(released([&] { return with_indices(x, kernel, options); }));
    return nb::cast(released([&] { return plain(x, kernel, options); }));
  };
  def.module.def(name, run, "input"_a, "kernel_size"_a, "stride"_a = nb::none(), "padding"_a = 0,
                 "dilation"_a = 1, "ceil_mode"_a = false, "return_indices"_a = false, doc_of(name));
}

/// `None` in a list keeps the size of that axis.
using OutputSize = std::variant<Shape, std::vector<std::optional<Dim>>>;

Shape sizes_for(In x, const OutputSize& given) {
  if (const Shape* shape = std::get_if<Shape>(&given)) return *shape;
  const auto& sizes = std::get<1>(given);
  Shape shape;
  for (const std::optional<Dim>& size : sizes)
    shape.push_back(size ? *size : x.tensor().size(std::ssize(shape) - std::ssize(sizes)));
  return shape;
}

void bind_adaptive(const Binder& def, int rank, decltype(&adaptive_avg_pool1d) average,
                   decltype(&adaptive_max_pool1d) largest) {
  std::string name = fmt::format("adaptive_avg_pool{}d", rank);
  const auto mean_of = [=](const AnyOperand& x, const OutputSize& size) {
    return released([&] { return average(x, sizes_for(x, size)); });
  };
  def.module.def(name.c_str(), mean_of, "input"_a, "output_size"_a, doc_of(name));
  name = fmt::format("adaptive_max_pool{}d", rank);
  const auto largest_of = [=](const AnyOperand& x, const OutputSize& size,
                              bool wants_indices) -> Pooled {
    const Sorted found = released([&] { return largest(x, sizes_for(x, size)); });
    return wants_indices ? nb::cast(found) : nb::cast(found.values);
  };
  def.module.def(name.c_str(), largest_of, "input"_a, "output_size"_a, "return_indices"_a = false,
                 doc_of(name));
}

}  // namespace

void bind_pools(const Binder& def) {
  bind_max_pool(def, "max_pool1d", max_pool1d, max_pool1d_with_indices);
  bind_max_pool(def, "max_pool2d", max_pool2d, max_pool2d_with_indices);
  bind_max_pool(def, "max_pool3d", max_pool3d, max_pool3d_with_indices);
  bind_adaptive(def, 1, adaptive_avg_pool1d, adaptive_max_pool1d);
  bind_adaptive(def, 2, adaptive_avg_pool2d, adaptive_max_pool2d);
  bind_adaptive(def, 3, adaptive_avg_pool3d, adaptive_max_pool3d);
}

}  // namespace gradfuse::python
