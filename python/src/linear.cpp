#include "binder.h"
#include "results.h"

namespace gradfuse::python {
namespace {

/// `gradfuse.linalg` gives these their public names.
void bind_linalg(const Binder& def) {
  using namespace linalg;
  def.function(
      "_vector_norm",
      [](In x, double ord, const Axes& dim, bool keepdim, std::optional<DType> dtype) {
        return vector_norm(x, dim, {ord, keepdim, dtype});
      },
      "The norm over some axes, or over all.", "x"_a, "ord"_a = 2, "dim"_a = nb::none(),
      "keepdim"_a = false, nb::kw_only(), "dtype"_a = nb::none());
  def.function("_cross", cross, "The cross product, along an axis of size 3.", "input"_a, "other"_a,
               nb::kw_only(), "dim"_a = -1);
  def.function(
      "_cholesky", [](In a, bool upper) { return cholesky(a, {upper}); },
      "The triangular factor of a positive-definite matrix.", "A"_a, nb::kw_only(),
      "upper"_a = false);
  def.function(
      "_cholesky_ex", [](In a, bool upper) { return cholesky_ex(a, {upper}); },
      "As cholesky, but with the order of a failing minor in place of an error.", "A"_a,
      nb::kw_only(), "upper"_a = false);
  def.function(
      "_solve", [](In a, In b, bool left) { return solve(a, b, {left}); }, "The X of A X = B.",
      "A"_a, "B"_a, nb::kw_only(), "left"_a = true);
  def.function(
      "_solve_triangular",
      [](In a, In b, bool upper, bool left, bool unit) {
        return solve_triangular(a, b, {upper, left, unit});
      },
      "As solve, for one triangle of A.", "A"_a, "B"_a, nb::kw_only(), "upper"_a, "left"_a = true,
      "unitriangular"_a = false);
  def.function("_inv", inv, "The inverse of a matrix.", "A"_a);
  def.function("_slogdet", slogdet,
               "The sign of the determinant, and the logarithm of its magnitude.", "A"_a);
}

Tensor einsum_of(const std::string& equation, const std::vector<AnyOperand>& operands) {
  return einsum(equation, to_tensors(operands), nowhere);
}

}  // namespace

void bind_linear(const Binder& def) {
  def("matmul", matmul, "The matrix product. Leading axes broadcast.", "other"_a);
  def("outer", outer, "The matrix of products of two vectors' elements.", "vec2"_a);
  def.function(
      "linear",
      [](In x, In weight, Optional bias) {
        return bias ? linear(x, weight, *bias) : linear(x, weight);
      },
      "The input times the transpose of the weight, plus the bias.", "input"_a, "weight"_a,
      "bias"_a = nb::none());
  const char* doc = "Sums of products, as an equation such as 'bij,bjk->bik' describes them.";
  def.module.def(
      "einsum",
      [](const std::string& equation, const nb::args& operands) {
        std::vector<AnyOperand> list;
        if (!nb::try_cast(operands, list)) throw nb::next_overload();
        return bound(einsum_of)(equation, list);
      },
      "equation"_a, "operands"_a, doc);
  def.function("einsum", einsum_of, doc, "equation"_a, "operands"_a);
  bind_linalg(def);
}

}  // namespace gradfuse::python
