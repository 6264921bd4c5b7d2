#include <thread>

#include "support/support.h"

namespace {

using gf::nn::Linear;

std::vector<std::string> paths_in(const auto& tree) {
  std::vector<std::string> paths;
  for (const auto& [path, leaf] : gf::tree::flatten_with_path(tree)) paths.push_back(path);
  return paths;
}

/// `wrap` takes a layer from three features to three.
void expect_tree_like_its_layer(const auto& wrap) {
  const auto wrapper = wrap(Linear(3, 3));
  const Tensor x = sample({3, 3});
  EXPECT_THAT(paths_in(wrapper), testing::ElementsAre("weight", "bias"));

  const auto copy = gf::clone(wrapper);
  const Tensor before = wrapper(x);
  for (const Variable& weight : gf::parameters(copy)) weight *= 2;
  EXPECT_TRUE(close(copy(x), before * 2, 1e-6));
  EXPECT_TRUE(close(wrapper(x), before));

  const TemporaryFolder folder;
  gf::io::save(folder.path() / "model", copy);
  gf::io::load_into(wrapper, folder.path() / "model");
  EXPECT_TRUE(close(wrapper(x), copy(x)));
}

TEST(Wrappers, HaveTheLeavesAndPathsOfTheirLayer) {
  using namespace gf::compiler;
  expect_tree_like_its_layer([](Linear f) { return gf::checkpoint(std::move(f)); });
  expect_tree_like_its_layer([](Linear f) { return gf::vmap(gf::checkpoint(std::move(f))); });
  expect_tree_like_its_layer([](Linear f) { return nested_compile_region(std::move(f)); });
  expect_tree_like_its_layer([](Linear f) { return gf::jacrev(std::move(f)); });
  expect_tree_like_its_layer([](Linear f) { return allow_in_graph(std::move(f)); });
  expect_tree_like_its_layer([](Linear f) { return disable(std::move(f)); });
}

TEST(Wrappers, ACompiledCopyCallsTheCopiedLayer) {
  expect_tree_like_its_layer([](Linear f) { return gf::compile(std::move(f)); });
}

TEST(Wrappers, ASequenceKeepsTheirParameters) {
  const gf::nn::Sequential model(gf::compile(Linear(2, 2)), gf::checkpoint(gf::relu),
                                 gf::vmap(Linear(2, 1)));
  EXPECT_THAT(paths_in(model), testing::ElementsAre("0.weight", "0.bias", "2.weight", "2.bias"));
  EXPECT_EQ(gf::nn::cast(model, gf::float64)(sample({4, 2}, gf::float64)).dtype(), gf::float64);
}

TEST(Wrappers, OneOfAReferenceSharesTheLayerAndItsCopyOwnsAnother) {
  const Linear layer(2, 2);
  const auto wrapper = gf::checkpoint(std::cref(layer));
  EXPECT_EQ(gf::parameters(wrapper)[0].id(), layer.weight.id());
  const auto copy = gf::clone(wrapper);
  EXPECT_NE(copy.wrapped().weight.id(), layer.weight.id());
  EXPECT_TRUE(close(copy(gf::ones(2)), layer(gf::ones(2))));
}

TEST(Wrappers, AreDifferentiatedLikeTheirLayer) {
  const Linear layer(3, 2);
  const Tensor x = sample({4, 3});
  const auto gradient = gf::grad([&](const auto& model) { return gf::sum(gf::square(model(x))); });
  EXPECT_TRUE(
      close(gradient(gf::vmap(std::cref(layer))).wrapped().weight, gradient(layer).weight, 1e-6));
  EXPECT_TRUE(close(gradient(gf::compile(std::cref(layer))).wrapped().weight,
                    gradient(layer).weight, 1e-6));
}

TEST(Wrappers, ThoseWithEqualSettingsShareACapture) {
  const auto apply = gf::compile([](const auto& model, const Tensor& x) { return model(x); });
  const Tensor x = sample({3, 3});
  for (const int64_t axis : {0, 0, 1}) {
    const auto model = gf::vmap(Linear(3, 3), {.out_axes = axis});
    EXPECT_TRUE(close(apply(model, x), model(x), 1e-6));
  }
  EXPECT_EQ(apply.stats().captures, 2);
}

TEST(Wrappers, AnExportNamesTheirWeights) {
  const auto program = gf::export_program(gf::compile(Linear(2, 2)), gf::ones(2));
  EXPECT_TRUE(program.weights().contains("weight") && program.weights().contains("bias"));
}

TEST(Wrappers, SavingOneOfAFunctionRaises) {
  const TemporaryFolder folder;
  EXPECT_RAISES(gf::Error, gf::io::save(folder.path() / "model", gf::compile(gf::relu)),
                "would be empty");
  EXPECT_FALSE(std::filesystem::exists(folder.path() / "model"));
}

struct Noise final : gf::nn::Module<Noise> {
  Tensor forward(const Tensor& x) const { return gf::dropout(x, 1); }
};

struct NormThenNoise final : gf::nn::Module<NormThenNoise> {
  gf::nn::BatchNorm1d norm{2};
  gf::nn::Sequential<Noise> rest{Noise()};
  GRADFUSE_FIELDS(norm, rest)
  Tensor forward(const Tensor& x) const { return rest(norm(x)); }

  int64_t batches() const { return gf::tree::flatten(norm).leaves.back().value().item<int64_t>(); }
};

bool drops_all(const Tensor& y) { return static_cast<bool>(gf::all(y == 0)); }

TEST(ModuleModes, HoldOnEveryThreadAndInWrappers) {
  const auto model = gf::checkpoint(NormThenNoise());
  const Tensor x = sample({4, 2});
  model.eval();
  std::jthread([&] {
    EXPECT_FALSE(drops_all(model(x)));
    model.wrapped().norm.forward(x);
  }).join();
  EXPECT_EQ(model.wrapped().batches(), 0);
}

TEST(ModuleModes, OutrankAScopeUntilTheModuleFollowsItAgain) {
  const NormThenNoise model{{}, gf::nn::BatchNorm1d(2)};
  const Tensor x = sample({4, 2});
  const gf::PhaseScope evaluating(gf::Phase::Eval);
  EXPECT_FALSE(model.is_training());
  model.rest.train();
  EXPECT_TRUE(drops_all(model(x)));
  EXPECT_EQ(model.batches(), 0);
  EXPECT_EQ(gf::current_phase(), gf::Phase::Eval);
  model.follow_phase();
  EXPECT_FALSE(drops_all(model(x)));
}

TEST(ModuleModes, TravelWithAnArgumentAndStayOutOfCheckpoints) {
  const NormThenNoise model;
  const Tensor x = sample({4, 2});
  const auto apply = gf::compile([](const NormThenNoise& m, const Tensor& y) { return m(y); });
  const std::vector<std::string> paths = paths_in(model);
  EXPECT_TRUE(drops_all(apply(model, x)));
  model.eval();
  EXPECT_FALSE(drops_all(apply(model, x)));
  EXPECT_EQ(model.batches(), 1);
  EXPECT_EQ(paths_in(model), paths);

  const gf::nn::LSTM layer(2, 2);
  layer.eval();
  EXPECT_FALSE(gf::clone(layer).is_training());
  EXPECT_FALSE(gf::tree::map(gf::add, layer, gf::nn::LSTM(2, 2)).is_training());
}

}  // namespace
