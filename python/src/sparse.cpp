#include "ops/binder.h"
#include "trees.h"

namespace gradfuse::python {
namespace {

using detail::SparseCore;

nb::tuple parts_of(const sparse::Pattern& pattern) {
  return nb::make_tuple(nb::make_tuple(pattern.shape[0], pattern.shape[1]), pattern.row_starts,
                        pattern.columns);
}

template <auto Member>
auto with_call(const SparseCore& core, const nb::callable& function, const AnyObject& x,
               const nb::tuple& others) {
  const std::array named = {name_tree(x), name_tree(others)};
  return released([&] { return (core.*Member)(named[0], named[1].flat, on_trees(function)); });
}

}  // namespace

void bind_sparse(nb::module_& module) {
  using Size = std::pair<int64_t, int64_t>;
  nb::class_<SparseCore>(module, "_SparseCore")
      .def(
          "__init__",
          [](SparseCore* self, const std::optional<std::string>& triangle) {
            std::optional<sparse::Triangle> part;
            if (triangle) {
              part = static_cast<sparse::Triangle>(
                  position_of_name("sparse.hessian", "triangle", *triangle,
                                   std::to_array<std::string_view>({"both", "lower", "upper"})));
            }
            new (self) SparseCore(part);
          },
          "triangle"_a.none())
      .def("analyze", &with_call<&SparseCore::analyze>, "function"_a, "x"_a.none(), "others"_a)
      .def(
          "call",
          [](const SparseCore& self, const nb::callable& function, const AnyObject& x,
             const nb::tuple& others) {
            const sparse::Matrix matrix = with_call<&SparseCore::call>(self, function, x, others);
            return std::pair(parts_of(matrix.pattern()), matrix.values);
          },
          "function"_a, "x"_a.none(), "others"_a)
      .def("pattern", [](const SparseCore& self) { return parts_of(self.pattern()); })
      .def("sweeps", [](const SparseCore& self) {
        const sparse::Sweeps sweeps = self.sweeps();
        return std::pair(sweeps.forward, sweeps.reverse);
      });
  const auto matrix = [](Size shape, const Tensor& starts, const Tensor& columns,
                         const Tensor& values = {}) {
    return sparse::Matrix{{shape.first, shape.second}, starts, columns, values};
  };
  module.def("_sparse_rows", [=](Size shape, const Tensor& starts, const Tensor& columns) {
    return released([&] { return matrix(shape, starts, columns).pattern().rows(); });
  });
  module.def("_sparse_svg", [=](Size shape, const Tensor& starts, const Tensor& columns) {
    return released([&] { return matrix(shape, starts, columns).pattern().to_svg(); });
  });
  module.def("_sparse_to_dense", [=](Size shape, const Tensor& starts, const Tensor& columns,
                                     const Tensor& values) {
    return released([&] { return matrix(shape, starts, columns, values).to_dense(nowhere); });
  });
  module.def("_sparse_matmul", [=](Size shape, const Tensor& starts, const Tensor& columns,
                                   const Tensor& values, const AnyOperand& vector) {
    return released([&] { return matmul(matrix(shape, starts, columns, values), vector); });
  });
}

}  // namespace gradfuse::python
