// Lowers factorisations, and what uses their factors. Their kernels read matrices with any strides,
// so a transposed or a broadcast one is not copied.

#include "codegen/lower/lowering.h"

namespace gradfuse::detail::codegen {

Read Lowering::factorize(const Node& node, const Read& matrices) {
  const DType dtype = source(matrices).dtype;
  const Shape& shape = matrices.view.sizes;
  const Shape rows(shape.begin(), shape.end() - 1);
  if (is(product(shape), 0))
    return (results_[node_] = {constant({dtype, shape}, false), constant({int64, rows}, false)})[0];
  Reads reads = {in_memory(matrices),
                 add({OpKind::Empty, dtype, policy_.factorization_workspace(shape, dtype)})};
  if (node.prim == Prim::Lu) reads.push_back(add({OpKind::Empty, int64, rows}));
  Read factors = add({OpKind::Factorize, dtype, shape, reads, node.prim});
  if (node.prim == Prim::Lu) results_[node_] = {factors, filled(factors, reads.back())};
  return factors;
}

Read Lowering::solve(const Node& node, const Reads& in) {
  const bool has_factors = node.prim == Prim::Solve;
  Reads reads = {in_memory(in[has_factors ? 2 : 0]), in_memory(in[1])};
  if (has_factors) reads.push_back(in_memory(in[3]));
  return add({.kind = OpKind::Factorize,
              .dtype = node.type().dtype,
              .space = node.type().shape,
              .reads = reads,
              .prim = node.prim,
              .role = CheckRole::Invertible,
              .solve = has_factors ? node.as<attr::Solve>() : attr::Solve{}});
}

Read Lowering::log_det(const Read& factors, const Read& pivots) {
  const DType dtype = source(factors).dtype;
  const Shape& shape = pivots.view.sizes;
  const Axes last = std::ssize(shape) - 1;
  Read diagonal = factors;
  diagonal.view.sizes.pop_back();
  diagonal.view.strides.pop_back();
  diagonal.view.strides.back() += factors.view.strides.back();
  Read rows{add({OpKind::Index, int64}).source, View::repeating(shape)};
  rows.view.strides.back() = 1;

  const auto number = [&](double value) { return constant({dtype, shape}, value); };
  const auto choose = [&](Prim test, const Read& a, const Read& b, const Read& then,
                          const Read& otherwise) {
    return map(Prim::Where, dtype, {map(test, bool_, {a, b}), then, otherwise});
  };
  const Read swapped =
      choose(Prim::Equal, pivots, rows, diagonal, map(Prim::Neg, dtype, {diagonal}));
  const Read signs = choose(Prim::Less, number(0), swapped, number(1),
                            choose(Prim::Less, swapped, number(0), number(-1), number(0)));
  const Read sign = reduce(Prim::Mul, dtype, {signs}, last);
  const Read logarithms = map(Prim::Log, dtype, {map(Prim::Abs, dtype, {diagonal})});
  // Adding zero makes a negative zero positive.
  results_[node_] = {map(Prim::Add, dtype, {sign, constant({dtype, sign.view.sizes}, false)}),
                     reduce(Prim::Add, dtype, {logarithms}, last)};
  return constant({bool_}, false);
}

}  // namespace gradfuse::detail::codegen
