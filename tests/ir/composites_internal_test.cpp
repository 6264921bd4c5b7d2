#include "backends/cpu/attention.h"
#include "ir/composites.h"
#include "ir/passes.h"
#include "runtime/capture/functions.h"
#include "support/support.h"

namespace {

using namespace gf::detail;

Tensor attention_loss(const Tensor& x) {
  return gf::sum(gf::sin(gf::scaled_dot_product_attention(x, x * 0.5, x, {.is_causal = true})));
}

/// What a built-in backend receives.
Graph captured(int64_t tokens, const std::function<Tensor(const Tensor&)>& function) {
  const std::array types = {TensorType{gf::float32, {2, tokens, 8}}};
  return capture_graph(
      types, [&](std::span<const Tensor> in) { return gf::detail::Tensors{function(in[0])}; });
}

int count_nodes(const Graph& graph, Prim prim) {
  int count = 0;
  for (NodeId id = 0; id < graph.size(); ++id) count += graph[id].prim == prim ? 1 : 0;
  return count;
}

/// For each call of attention, whether it is a derivative.
std::vector<bool> attention_calls(const Graph& graph) {
  std::vector<bool> calls;
  for (NodeId id = 0; id < graph.size(); ++id) {
    const NamedComposite* composite =
        graph[id].callee() ? graph[id].callee()->composite() : nullptr;
    if (composite && composite->name == Attention::name) calls.push_back(composite->is_derivative);
  }
  return calls;
}

TEST(NamedComposites, ABackendReceivesAttentionAsOneNode) {
  const Graph graph = captured(16, attention_loss);
  EXPECT_EQ(attention_calls(graph), std::vector{false});
  EXPECT_EQ(count_nodes(graph, Prim::Contract), 0);
}

TEST(NamedComposites, TheirGradientAndTheirBatchedFormAreOneNodeToo) {
  const Graph graph =
      captured(16, [](const Tensor& x) { return gf::vmap(gf::grad(attention_loss))(x); });
  EXPECT_EQ(attention_calls(graph), std::vector({false, true}));
  EXPECT_EQ(count_nodes(graph, Prim::Contract), 0);
}

TEST(NamedComposites, AShortGradientSharesTheWeightsAndALongOneComputesThemAgain) {
  const auto gradient = [](const Tensor& x) { return gf::grad(attention_loss)(x); };
  EXPECT_EQ(count_nodes(optimize(captured(16, gradient), {cpu::decompose_for_cpu}), Prim::Exp), 1);
  const Graph many_keys = captured(1024, gradient);
  EXPECT_EQ(count_nodes(optimize(many_keys), Prim::Exp), 1);
  EXPECT_EQ(count_nodes(optimize(many_keys, {cpu::decompose_for_cpu}), Prim::Exp), 2 * 4);
}

}  // namespace
