#include "backends/native/native.h"
#include "backends/reference/reference.h"
#include "ir/graph.h"
#include "ir/passes.h"
#include "ir/view.h"
#include "support/support.h"

namespace gradfuse::detail {
namespace {

TEST(Graph, PrintsItsNodes) {
  Graph graph;
  const NodeId x = graph.add_input({float32, {2, 3}});
  graph.outputs = {graph.add(Prim::Sum, {graph.add(Prim::Mul, {x, x})}, {.axes = 1})};
  EXPECT_EQ(to_string(graph),
            "%0: float32[2, 3] = input\n%1: float32[2, 3] = mul %0, %0\n"
            "%2: float32[2] = sum %1 axes=[1]\nreturn %2");
}

TEST(Graph, NeighboursShareOnlyWhatIsEqual) {
  Graph graph;
  const auto constant = [&](const Dim& size, double value) {
    return graph[graph.add(Prim::Constant, {}, {.sizes = size, .value = value})];
  };
  const Node zero = constant(3, 0.0);
  const Node negative_zero = constant(3, -0.0);
  EXPECT_EQ(negative_zero.held_type, zero.held_type);
  EXPECT_NE(negative_zero.held_attributes, zero.held_attributes);
  EXPECT_EQ(constant(3, 0.0).held_attributes, zero.held_attributes);
  EXPECT_NE(constant(make_symbol(3), 0.0).held_type, zero.held_type);
}

TEST(Graph, RefusesNodesThatDoNotFit) {
  Graph graph;
  const NodeId x = graph.add_input({float32, {2, 3}});
  const NodeId y = graph.add_input({int32, {2, 3}});
  EXPECT_RAISES(Error, graph.add(Prim::Add, {x, y}), "operands of one type");
  EXPECT_RAISES(Error, graph.add(Prim::Exp, {y}), "floating-point");
  EXPECT_RAISES(Error, graph.add(Prim::Neg, {7}), "earlier values");
  EXPECT_RAISES(Error, graph.add(Prim::Contract, {x, x}), "inner sizes");
  EXPECT_RAISES(Error, graph.add(Prim::Slice, {x}, {.axes = 1, .sizes = {2, 2}}),
                "inside its axis");
}

TEST(Graph, TheVerifierFindsLooseSymbolsAndOutputs) {
  Graph graph;
  const Dim size = make_symbol(5);
  graph.outputs = {graph.add_input({float32, size})};
  EXPECT_RAISES(Error, verify(graph), "must declare its symbols");
  graph.symbols = size;
  verify(graph);
  graph.outputs = {1};
  EXPECT_RAISES(Error, verify(graph), "its own values");
}

TEST(Simplify, MergesEqualNodesFoldsViewsAndDropsDeadOnes) {
  Graph graph;
  const NodeId x = graph.add_input({float32, {2, 3}});
  const auto flip = [&](NodeId id) { return graph.add(Prim::Permute, {id}, {.axes = {1, 0}}); };
  graph.add(Prim::Log, {x});
  const NodeId again = graph.add(Prim::Exp, {graph.add(Prim::Detach, {flip(flip(x))})});
  graph.outputs = {graph.add(Prim::Sub, {graph.add(Prim::Exp, {x}), again})};
  EXPECT_THAT(to_string(simplify(graph)),
              testing::EndsWith("%2: float32[2, 3] = sub %1, %1\nreturn %2"));
}

Tensor run(const Backend& backend, Prim prim, const std::vector<Tensor>& inputs) {
  Graph graph;
  NodeIds operands;
  for (const Tensor& input : inputs) operands.push_back(graph.add_input(type_of(input)));
  graph.outputs = {graph.add(prim, operands, {.axes = 0, .sizes = 100})};
  Tensors outputs;
  backend.compile(graph)->run(inputs, {}, outputs);
  return outputs[0];
}

TEST(Primitives, EachElementwiseOneHasAFormulaInBothBackends) {
  for (size_t i = 0; i < prim_count; ++i) {
    const PrimInfo& row = info(static_cast<Prim>(i));
    if (row.kind != PrimKind::Elementwise) continue;
    DType dtype = row.prim >= Prim::And && row.prim <= Prim::Where ? bool_ : float32;
    if (row.prim > Prim::Where) dtype = int64;
    std::vector<Tensor> inputs(row.arity);
    for (Tensor& input : inputs) input = sample(9, dtype, 0, 9);
    EXPECT_TRUE(close(run(native_backend(), row.prim, inputs),
                      run(reference_backend(), row.prim, inputs), 1e-6))
        << row.name;
  }
}

TEST(Primitives, RandomBitsAreThreefry) {
  // The known answers of Random123 for Threefry-2x32 with 20 rounds.
  const Tensor words = tensor<int64_t>({0, -1});
  const auto bits = run(native_backend(), Prim::RandomBits, {words, words}).to_vector<int64_t>();
  EXPECT_EQ(static_cast<uint64_t>(bits[0]), 0x99ba4efe'6b200159U);
  EXPECT_EQ(static_cast<uint64_t>(bits[1]), 0xbb002be7'1cb996fcU);
}

TEST(Views, ReshapeWithoutACopyOnlyWhereStridesAllow) {
  const View flipped = permuted(View::row_major({4, 6}), {1, 0});
  EXPECT_FALSE(reshaped(flipped, 24));
  EXPECT_EQ(to_string(reshaped(flipped, {2, 3, 4}).value_or(View())),
            "[2, 3, 4] by [3, 1, 6] from 0");
  EXPECT_EQ(common_split({6, 4}, {2, 12}), Shape({2, 3, 4}));
  EXPECT_FALSE(common_split({6, 4}, {4, 6}));
}

TEST(SymbolicSizes, HaveOneNormalForm) {
  const Dim a = make_symbol(5);
  const Dim b = make_symbol(5);
  EXPECT_FALSE(same(a, b));
  EXPECT_TRUE(same((a + b) * (a - b), a * a - b * b));
  EXPECT_TRUE(same((a * a - 1) / (a + 1), a - 1));
  EXPECT_TRUE(is((4 * a + 8) % 2, 0));
  EXPECT_TRUE(is(Substitution({a, b}, {7, 2})(a / b * a), 21));
}

}  // namespace
}  // namespace gradfuse::detail
