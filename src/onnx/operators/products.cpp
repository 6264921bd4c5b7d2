#include "onnx/operators/table.h"

namespace gradfuse::detail::importer {
namespace {

Results run_gemm(const Call& call) {
  const auto matrix = [&](size_t input, std::string_view flag) {
    const Tensor x = input == 0 ? call[0] : of_rank(call[input], 2, 2);
    return call.flag(flag) && x.dim() > 1 ? transpose(x, -2, -1) : x;
  };
  const auto scaled = [&](const Tensor& x, std::string_view name) {
    const double factor = call.real(name, 1);
    return factor == 1 ? x : x * factor;
  };
  Tensor y = scaled(matmul(matrix(0, "transA"), matrix(1, "transB")), "alpha");
  if (call.has(2) && call.real("beta", 1) != 0) y = y + scaled(call[2], "beta");
  return y.to(call.value(0).dtype());
}

Results run_grouped_matmul(const Call& call) {
  const Tensor groups = of_rank(call[2], 2, 2), weights = of_rank(call[1], 3, 3);
  const Tensor chosen = unflatten(index_select(weights, 0, ravel(groups)), 0, groups.shape());
  const Tensor y = einsum(call.flag("transB") ? "mk,msnk->msn" : "mk,mskn->msn", {call[0], chosen});
  return call.has(3) ? y + call[3][groups] : y;
}

}  // namespace

Operators product_operators() {
  using enum Operator::Kind;
  using C = const Call&;
  return {
      {"MatMul", [](C c) -> Results { return matmul(c[0], c[1]); }, Small, {2}},
      {"Gemm", run_gemm, Other, {2}},
      {"GroupedMatMul", run_grouped_matmul, Other, {3}},
      {"Einsum", [](C c) -> Results { return einsum(c.text("equation"), c.tensors()); }},
      {"Det",
       [](C c) -> Results { return linalg::det(at_least_single(c[0])).to(c.value(0).dtype()); }},
  };
}

}  // namespace gradfuse::detail::importer
