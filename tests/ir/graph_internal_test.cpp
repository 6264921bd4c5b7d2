#include "backends/cpu/backend.h"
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
  graph.outputs = {graph.add(Prim::Sum, {graph.add(Prim::Mul, {x, x})}, attr::Reduce{1})};
  EXPECT_EQ(to_string(graph),
            "%0: float32[2, 3] = input\n%1: float32[2, 3] = mul %0, %0\n"
            "%2: float32[2] = sum %1 axes=[1]\nreturn %2");
}

TEST(Graph, NeighboursShareOnlyWhatIsEqual) {
  Graph graph;
  const auto constant = [&](const Dim& size, double value) {
    return graph[graph.add(Prim::Constant, {}, attr::Constant{float32, size, value})];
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
  EXPECT_RAISES(Error, graph.add(Prim::Slice, {x}, attr::Slice{1, 2, 2}), "inside its axis");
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
  const auto flip = [&](NodeId id) {
    return graph.add(Prim::Permute, {id}, attr::Permute{{1, 0}});
  };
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
  const Attributes attributes = prim == Prim::CheckIndex
                                    ? Attributes(attr::Check{CheckRole::Index, 100})
                                : prim == Prim::Cast ? attr::Cast{int32}
                                                     : Attributes();
  graph.outputs = {graph.add(prim, operands, attributes)};
  Tensors outputs;
  backend.compile(graph)->run(inputs, {}, outputs);
  return outputs[0];
}

/// The first of a few dtypes that a primitive takes for all its operands.
DType dtype_for(Prim prim) {
  for (const DType dtype : {float32, bool_}) {
    const TensorType type{dtype};
    const std::vector operands(info(prim).arity, &type);
    try {
      return result_type(prim, operands, info(prim).blank_attributes()), dtype;
    } catch (const Error&) {
      continue;
    }
  }
  return int64;
}

TEST(Primitives, EachElementwiseOneHasAFormulaInBothBackends) {
  for (size_t i = 0; i < prim_count; ++i) {
    const auto prim = static_cast<Prim>(i);
    if (!is_elementwise(prim) || info(prim).is_lowered) continue;
    std::vector<Tensor> inputs(info(prim).arity);
    for (Tensor& input : inputs) input = sample(9, dtype_for(prim), 0, 9);
    EXPECT_TRUE(
        close(run(native_backend(), prim, inputs), run(reference_backend(), prim, inputs), 1e-6))
        << info(prim).name;
  }
}

TEST(Primitives, TakeOnlyTheirOwnAttributes) {
  Graph graph;
  const NodeId x = graph.add_input({float32, {2, 3}});
  EXPECT_RAISES(Error, graph.add(Prim::Sum, {x}, attr::Permute{{1, 0}}), "other attributes");
  EXPECT_RAISES(Error, graph.add(Prim::Flip, {x}), "other attributes");
}

TEST(Primitives, AttributesBecomeListsAndComeBack) {
  const Attributes convolution = attr::Convolve{{1, 2}, {3, 4}, {5, 6}};
  FlatAttributes lists = as_lists(convolution);
  EXPECT_EQ(lists.integers, Axes({1, 2, 3, 4}));
  Attributes read = info(Prim::Convolve).blank_attributes();
  fill_from_lists(lists, read);
  EXPECT_TRUE(same(read, convolution));
  lists.integers.pop_back();
  EXPECT_RAISES(Error, fill_from_lists(lists, read), "other attributes than 3 axes");
}

TEST(Primitives, SeveralResultsAreSelectedByPosition) {
  Graph graph;
  const NodeId matrix = graph.add_input({float64, {1, 2, 2}});
  const std::vector<NodeId> lu = graph.add_results(graph.add(Prim::Lu, {matrix}));
  const NodeId both = graph.add(Prim::LogDet, {matrix, lu[0], lu[1]});
  EXPECT_RAISES(Error, graph.add(Prim::Neg, {both}), "earlier values");
  EXPECT_RAISES(Error, graph.add(Prim::Result, {both}, attr::Result{2}), "must name an output");
  graph.outputs = graph.add_results(both);
  const std::array inputs = {reshape(tensor<double>({0, 2, 3, 0}), {1, 2, 2})};
  for (const Backend* backend : {&native_backend(), &reference_backend()}) {
    Tensors results;
    backend->compile(graph)->run(inputs, {}, results);
    EXPECT_EQ(results[0].to_vector<double>(), std::vector{-1.0});
    EXPECT_NEAR(results[1].item<double>(), std::log(6), 1e-15);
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
