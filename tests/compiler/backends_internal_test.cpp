#include <set>

#include "codegen/plan/input_layouts.h"
#include "compiler/backends/check_backend.h"
#include "support/support.h"

namespace {

using namespace gf::detail;

/// Three kernels, of which the second applies `middle`.
Graph chain(Prim middle, int64_t side = 8) {
  Graph graph;
  const NodeId x = graph.add_input({gf::float32, {side, side}});
  const NodeId first = graph.add(Prim::Contract, {x, x});
  const NodeId second = graph.add(middle, {graph.add(Prim::Contract, {first, x})}, {}, {"tanh"});
  graph.outputs = {graph.add(Prim::Contract, {second, x})};
  return graph;
}

TEST(CheckBackend, NamesTheFirstWrongKernel) {
  const Graph right = chain(Prim::Tanh);
  const Graph wrong = chain(Prim::Erf);
  const std::array inputs = {sample({8, 8}, gf::float32, -0.5, 0.5)};
  EXPECT_EQ(run_checked({right, inputs, {}, {}}, right, inputs, {}).size(), 1U);
  EXPECT_RAISES(gf::Error, run_checked({wrong, inputs, {}, {}}, right, inputs, {}),
                "check: kernel 2 (contract, tanh) gives");
}

TEST(PlanOptions, KeptBuffersServeTheNextRun) {
  const Graph graph = chain(Prim::Tanh);
  const std::array inputs = {sample({8, 8})};
  for (const bool keeps : {false, true}) {
    const cpu::LoadedPlan plan(
        cpu::Plan({graph, {codegen::dense_layouts(graph).views}, {.keeps_buffers = keeps}}, {}));
    std::set<void*> arenas;
    const auto note = [&](size_t, const cpu::LoadedPlan::Frame& frame) {
      arenas.insert(frame.address(2));
    };
    const cpu::LoadedPlan::Observer observer = note;
    const cpu::LoadedPlan::Watch watch{&observer};
    // These take whatever a run has given back.
    std::vector<Buffer> others;
    for (int run = 0; run < 2; ++run) {
      gf::detail::Tensors outputs;
      plan.run(inputs, {}, outputs, &watch);
      for (int i = 0; i < 64; ++i)
        others.emplace_back(static_cast<size_t>(plan.stats().arena_bytes));
    }
    EXPECT_EQ(arenas.size(), keeps ? 1U : 2U);
  }
}

}  // namespace
