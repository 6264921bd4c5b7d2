#include <thread>

#include "support/support.h"

namespace {

TEST(SharedVariables, CompoundAssignmentsOnThreadsLoseNothing) {
  const Variable count(0), scale(gf::tensor(1.0));
  const auto compiled = gf::compile([&] { count += 1; });
  {
    std::vector<std::jthread> threads(4);
    for (std::jthread& thread : threads) {
      thread = std::jthread([&] {
        for (int i = 0; i < 300; ++i) {
          count += 3;
          count -= 1;
          compiled();
          scale *= 4;
          scale /= 4;
        }
      });
    }
  }
  EXPECT_EQ(count.item<int64_t>(), 3600);
  EXPECT_EQ(scale.item<double>(), 1);
}

std::vector<Variable> equal_weights() {
  std::vector<Variable> weights;
  weights.reserve(40);
  for (int i = 0; i < 40; ++i) weights.emplace_back(gf::zeros(i == 0 ? 1 << 15 : 4));
  return weights;
}

/// Each `step` gives all the weights one value.
void expect_snapshots_of_one_step(const std::vector<Variable>& weights, const auto& step) {
  const TemporaryFolder folder;
  step();
  const std::jthread trainer([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) step();
  });
  for (int i = 0; i < 20; ++i) {
    gf::io::save(folder.path() / "model", weights);
    const gf::io::NamedTensors saved = gf::io::load_safetensors(folder.path() / "model");
    for (const auto& [name, value] : saved) ASSERT_TRUE(close(value[0], saved.at("0")[0]));
    for (const auto& copy : {gf::clone(weights), gf::nn::cast(weights, gf::float64)})
      ASSERT_TRUE(close(copy.front()[0], copy.back()[0]));
  }
}

TEST(SharedVariables, ASnapshotBesideATrainingThreadIsOfOneStep) {
  const std::vector<Variable> weights = equal_weights();
  const Tensors gradients =
      gf::tree::map([](const Tensor& w) { return gf::ones_like(w); }, weights);
  const gf::optim::SGD sgd(weights, {.lr = 1});
  const auto step = [&] { sgd.step(gradients); };
  expect_snapshots_of_one_step(weights, step);
  expect_snapshots_of_one_step(weights, gf::compile(step));
}

TEST(SharedVariables, ASnapshotBesideALoadingThreadIsOfOneFile) {
  const std::vector<Variable> weights = equal_weights();
  int turn = 0;
  expect_snapshots_of_one_step(weights, [&] {
    gf::io::NamedTensors values;
    ++turn;
    for (const auto& [path, weight] : gf::named_parameters(weights))
      values[path] = gf::zeros_like(weight) + turn;
    gf::io::load_into(weights, values);
  });
}

}  // namespace
